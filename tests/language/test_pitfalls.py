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
