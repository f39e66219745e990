import io
import json

from tunewright.cli import output, summary
from tunewright.runtime.measuring import reports
from tunewright.runtime.measuring.reports import FunctionReport, KernelReport
from tunewright.tuning.records.record import Benchmark, TuningRecord

BENCHMARKS = (
    Benchmark("rows=1", "ok", median_ns=3e6, sample_count=5),
    Benchmark("rows=8", "ok", median_ns=2e6, sample_count=5),
    Benchmark("rows=64", "wrong"),
    Benchmark("rows=512", "skipped"),
)
RECORD = TuningRecord("f", "", "", "rows=1", "rows=8", "cache", BENCHMARKS)
REPORT = FunctionReport("f", "float32[4]", (KernelReport("exp", RECORD),), 2.5e6, 1e7, 1.5e-7)


def shown(report):
    console = output.console(io.StringIO())
    console.width = 120
    summary.show(report, console)
    return " ".join(console.file.getvalue().split())


def test_table_has_each_figure():
    text = shown(REPORT)
    assert "exp 3 (1 wrong) rows=8 (cached) 2.00 ms" in text
    assert "2.50 ms a call, NumPy 10.00 ms, 4.0x NumPy's speed, largest error 1.5e-07" in text


def test_figures_that_were_not_measured_are_left_out():
    text = shown(FunctionReport("f", "int8[4]", (), None, fallback="np.unique at job.py:3"))
    assert text == "f int8[4] falls back to NumPy: np.unique at job.py:3"


def test_text_is_not_markup():
    odd = "[bold]x[/red] :smile:"
    kernel = KernelReport(odd, RECORD._replace(selected=odd))
    assert shown(FunctionReport(odd, odd, (kernel,), 1.0, fallback=odd)).count(odd) == 5


def test_json_has_no_bare_infinity():
    file = io.StringIO()
    output.print_json(REPORT._replace(largest_error=float("inf")).to_dict(), file)
    document = json.loads(file.getvalue())
    assert document["largest_error"] == "Infinity"
    assert TuningRecord.from_dict(document["kernels"][0]["record"]) == RECORD


def test_reports_reach_every_open_collector_only():
    with reports.collect() as outer:
        with reports.collect() as inner:
            reports.publish(REPORT)
        assert reports.wanted()
        reports.publish(REPORT)
    assert not reports.wanted()
    assert (inner, outer) == ([REPORT], [REPORT, REPORT])
