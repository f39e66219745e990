"""Kernels that look right and could go wrong in silence. Each is right or is refused."""

import numpy as np
import pytest

import tunewright as tw


@pytest.fixture(params=["cpu", "interpreter"])
def kernel(request):
    return tw.kernel(device=request.param)


def test_a_captured_array_that_changes_in_place_is_translated_again(kernel):
    table = np.arange(12.0).reshape(3, 4)

    @kernel
    def column(out):
        for i in tw.grid(table.shape[0]):
            out[i] = table[i, 1]

    for name, value in ("shape", (3, 4)), ("shape", (6, 2)), ("dtype", np.int64):
        setattr(table, name, value)
        for _ in range(3):
            column(out := np.zeros(6))
            np.testing.assert_array_equal(out[: len(table)], table[:, 1])


def shifted(a, out):
    for i in tw.grid(1, a.shape[0]):
        out[i, 0] = a[i - 1][0]


def transposed(a, out):
    for i, j in tw.tiles(a.shape):
        out[j, i] = a[i, j].T


@pytest.mark.parametrize("function", [shifted, transposed])
def test_one_array_twice_at_other_indices_is_refused(kernel, function):
    run, a = kernel(function), np.arange(400.0).reshape(20, 20)
    for _ in range(3):
        run(a, a.copy())
    with pytest.raises(tw.CompileError, match="`out` and `a` are the same array"):
        run(a, a)
    np.testing.assert_array_equal(a.ravel(), np.arange(400))


def test_one_array_twice_at_the_same_indices_works(kernel):
    @kernel
    def rectify(a, out):
        for i in tw.grid(a.shape[0] - 1):
            if a[i + 1, 0] < 0:
                out[i + 1, 0] = -a[i + 1, 0]
        for i in tw.tiles(a.shape[0]):
            out[i, :] = a[i, :] * 2

    a = np.full((20, 1), -1.0)
    rectify(a, a)
    assert a.ravel().tolist() == [-2] + [2] * 19
