"""The README's chart shows the performance page's figures."""

from xml.etree import ElementTree

from scripts import draw_chart


def test_the_chart_is_current():
    assert draw_chart.CHART.read_text() == draw_chart.chart(), "run scripts/draw_chart.py"


def test_each_workload_has_its_bar():
    shapes = ElementTree.fromstring(draw_chart.chart()).findall("{*}rect[@x]")
    assert len(shapes) == 13 + 12
