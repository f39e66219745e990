"""Operations and bytes, against counts that follow from the formulas."""

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.cpu.ceiling import Ceiling
from tunewright.runtime.showing.roofline import points_of, roofline
from tunewright.runtime.showing.work import work_of


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def stages(function, *args):
    return tw.jit(function).plan(*args)._stages


@pytest.mark.parametrize(
    ("function", "args", "operations", "traffic"),
    [
        (lambda x, y: x * y + x, [ones(1001), ones(1001)], 2 * 1001, 3 * 4 * 1001),
        (lambda x, b: x + b, [ones(30, 70), ones(70)], 2100, 4 * (2 * 2100 + 70)),
        (lambda x: x[::2] + 1, [ones(1000, dtype=np.int32)], 500, 4 * 1000),
        (lambda x: x.sum(axis=1), [ones(30, 70)], 2100, 4 * (2100 + 30)),
        (np.matmul, [ones(130, 70), ones(70, 90)], 2 * 130 * 70 * 90, 4 * (9100 + 6300 + 11700)),
    ],
)
def test_counts(function, args, operations, traffic):
    (stage,) = stages(function, *args)
    assert work_of(stage.call) == (operations, traffic, False)


def test_a_sum_in_chunks_counts_each_term_once():
    works = [work_of(each.call) for each in stages(np.sum, ones(3_000_001, dtype=np.float64))]
    assert sum(each.operations for each in works) == pytest.approx(3e6, rel=0.01)
    assert all(each.is_double for each in works)


def test_a_loop_that_depends_on_data_is_not_counted():
    @tw.kernel
    def halve(x):
        for i in tw.grid(x.shape[0]):
            value = x[i]
            while value > 1:
                value = value / 2
            x[i] = value

    (stage,) = stages(lambda x: halve(x), ones(100))
    assert work_of(stage.call) is None


def test_a_time_is_plotted_only_against_the_work_that_was_timed(empty_cache):
    f = tw.jit(lambda x: x * x, strategy="heuristic-baseline")
    with tw.settings(tune="cache-only"):
        f.tune(ones(5000), budget=0.2)
        own, other = f.plan(ones(5000))._stages, f.plan(ones(5001))._stages
    (point,), _ = points_of(own)
    assert (point.intensity, point.rate) == (1 / 8, 5000 / own[0].record.winner.median_ns)
    assert f">{point.rate / 2:.0%}<" in roofline(own, lambda: Ceiling(100, 16), "f")
    assert points_of(other) == ([], {"timed at another size": 1})
