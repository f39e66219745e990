"""A tail of one lane writes one element, however wide its value was before."""

import numpy as np
import pytest

import tunewright as tw


@tw.kernel
def narrow(x, out):
    for i in tw.tiles(x.shape[0]):
        for j in tw.tiles(17, size=17):
            out[i, j] = x[i, j].astype(out.dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_a_narrowed_tail_leaves_its_neighbours_alone(dtype):
    x = np.arange(4 * 17).reshape(4, 17)
    out = np.full((4, 32), -1, dtype)
    narrow(x, out)
    np.testing.assert_array_equal(out, np.pad(x, ((0, 0), (0, 15)), constant_values=-1))
