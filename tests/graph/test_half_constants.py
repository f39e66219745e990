import ml_dtypes
import numpy as np
import pytest

import tunewright as tw


def filled(x):
    return np.ones_like(x), np.full_like(x, -np.inf), np.pad(x, 2, constant_values=-2.5)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("device", ["interpreter", "cpu", "cuda", "webgpu"])
def test_a_stored_constant_keeps_its_value(device, dtype):
    x = np.arange(70).astype(dtype)
    for got, expected in zip(tw.jit(filled, device, strict=True)(x), filled(x), strict=True):
        assert got.tobytes() == expected.tobytes()
