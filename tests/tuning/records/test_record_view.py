import pytest

from tunewright.tuning import Benchmark, TuningRecord
from tunewright.tuning.records.record_view import outcome
from tunewright.tuning.timing.race import Runner


def timed(name, median, low, high):
    return Benchmark(name, "ok", "", median, 9, low_ns=low, high_ns=high)


def record_with(*others):
    benchmarks = timed("best", 100, 95, 105), *others
    return TuningRecord("<f>", "", "", "best", "best", "measured", benchmarks)


@pytest.mark.parametrize(
    ("loser", "reason"),
    [
        (timed("a", 108, 104, 110), "8.0% slower, within the spread"),
        (timed("a", 108, 106, 110), "8.0% slower"),
        (timed("a", 350, 340, 360), "3.5 times as slow"),
        (timed("a", 99, 90, 110), "1.0% ahead, but with no clear lead in the race"),
        (Benchmark("a", "wrong", "off by 2"), "wrong: off by 2"),
    ],
)
def test_why_it_lost(loser, reason):
    assert outcome(record_with(loser), loser) == reason


def test_every_candidate_is_shown_as_text():
    slower = [timed(f"<{n}>", 200 + n, 190, 300) for n in range(20)]
    record = record_with(*slower, Benchmark("<late>", "skipped", "no time"))
    html = record._replace(kernels=(record_with()._replace(name="<k>"),))._repr_html_()
    assert all(f"&lt;{name}&gt;" in html for name in ["f", "k", "late", *range(20)])
    assert "quartiles 95 ns and 105 ns" in html


def test_a_race_keeps_the_quartiles():
    benchmark = Runner("a", samples=[9, 1, 8, 2, 7, 3, 6, 4, 500]).benchmark()
    assert (benchmark.low_ns, benchmark.median_ns, benchmark.high_ns) == (3, 6, 8)
    assert Runner("a", first_ns=5, samples=[4]).benchmark().low_ns is None
