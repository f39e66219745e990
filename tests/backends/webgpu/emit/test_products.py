"""Register-blocked matrix products."""

import re

import numpy as np
import pytest

import tunewright as tw


def matmul(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1]):
            acc += a[i, k] @ b[k, j]
        out[i, j] = np.maximum(acc, 0)


@pytest.mark.parametrize(
    ("tile", "registers", "sums"), [((32, 32), 4, 16), ((64, 64), 2, 4), ((64, 64), 8, 64)]
)
def test_sums_and_epilogue_stay_in_registers(pinned, numbers, tile, registers, sums):
    args = a, b, out = numbers(70, 45), numbers(45, 67), np.zeros((70, 67), np.float32)
    kernel = pinned(matmul, args, tile, registers=registers)
    kernel(*args)
    np.testing.assert_array_equal(out, np.maximum(a @ b, 0))
    source = kernel.compile(*args).source
    assert len(re.findall(r"var total_\d+: f32", source)) == sums
    assert re.findall(r"var<workgroup> (\w+)", source) == ["exchange_f32"]
    assert source.count("workgroupBarrier") == 2


def test_transposed_operands_with_infinities_at_the_ragged_edge(each_adapter, pinned, numbers):
    a, b = numbers(19, 37).T, numbers(35, 19).T
    a[-1, -1], b[-1] = np.inf, 1
    args = a, b, np.zeros((37, 35), np.float32, order="F")
    pinned(matmul, args, (32, 32))(*args)
    np.testing.assert_array_equal(args[2], np.maximum((a[:, :, None] * b).sum(1), 0))


def test_a_deep_product_keeps_its_digits(pinned):
    a, b = np.full((8, 20_000), 0.1, np.float32), np.ones((20_000, 8), np.float32)
    args = a, b, np.zeros((8, 8), np.float32)
    pinned(matmul, args, (8, 8))(*args)
    np.testing.assert_allclose(args[2], a[0].sum(dtype=np.float64), rtol=1e-5)
