"""What the library promises only holds if the planner and the back ends keep to it."""

import numpy as np
import pytest

import tunewright as tw


@pytest.mark.parametrize("device", ["cpu", "interpreter"])
def test_ranges_are_exact_with_run_time_end_points(device):
    def ranges(x, start, stop):
        steps = np.arange(start, start + 500.05, 0.1), np.arange(0.3, 900, 0.17, dtype="f4")
        return x + np.linspace(start, stop, len(x)), *steps

    compiled, x = tw.jit(ranges, device=device, strict=True), np.zeros(5001)
    for ends in [(0.1, 7.3), (-1 / 3, 1e-3), (2.0, 2.0)]:
        for ours, theirs in zip(compiled(x, *ends), ranges(x, *ends), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_weights_that_sum_to_zero_raise():
    average = tw.jit(lambda x, w: np.average(x, weights=w), strict=True)
    x = np.array([1.0, 3.0])
    for _ in range(3):
        assert average(x, np.array([3.0, 1.0])) == 1.5
        with pytest.raises(ZeroDivisionError):
            average(x, np.array([1.0, -1.0]))


def test_einsum_is_planned_as_the_matrix_product_that_it_spells():
    a = np.ones((2, 64, 96), np.float32)
    spelt = tw.jit(lambda a, b: np.einsum("bik,bjk->bij", a, b)).plan(a, a.copy())
    direct = tw.jit(lambda a, b: a @ b.mT).plan(a, a.copy())
    assert [k.summary for k in spelt.kernels] == [k.summary for k in direct.kernels]
