"""Plans in a notebook."""

import numpy as np

import tunewright as tw
from tunewright.runtime.showing.rails import lanes_of

X = np.ones((40, 40), np.float32)


def diamond(x):
    e = np.exp(x)
    return np.sin(e) + np.cos(e)


def test_stages_follow_what_they_read():
    stages = tw.jit(diamond, strategy="unfused-baseline").plan(X)._stages
    assert [stage.after for stage in stages] == [(), (0,), (0,), (1, 2)]
    assert lanes_of(stages) == [(0, 2), (1, 3), (0, 3), (0, 3)]


def test_a_notebook_shows_a_plan_without_compiling_it():
    def compare(x):
        return np.sort(x) < 3  # <b>$5 and $6</b>

    plan = tw.jit(compare).plan(X)
    before = tw.stats().compiles
    html = plan._repr_html_()
    assert tw.stats().compiles == before
    assert "return np.sort(x) &lt; 3  # &lt;b&gt;$5 and $6&lt;/b&gt;" in html
    assert plan.kernels[0].selected.name in html
    assert "runs in NumPy" in html


def test_a_plan_that_fell_back_says_why():
    plan = tw.jit(lambda x: np.unique(x)).plan(X)
    assert "unique" in plan._repr_html_()
