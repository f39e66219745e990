"""Products of narrow integers that are summed in int32, two terms at a time."""

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.targets import TARGETS, runnable_targets

rng = np.random.default_rng(0)


def widened(a, b):
    return a.astype(np.int32) @ b.astype(np.int32)


@tw.kernel
def widening(a, b, out):
    for i, j in tw.tiles(out.shape):
        total = tw.zeros((i, j), np.int32)
        for k in tw.tiles(a.shape[1]):
            total += widened(a[i, k], b[k, j])
        out[i, j] = total


def numbers(dtype, *shape):
    info = np.iinfo(dtype)
    values = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
    values[:2], values[:, :2] = info.min, info.min  # The one pair whose sum overflows.
    return values


@pytest.mark.parametrize(
    ("target", "dtype", "is_paired"),
    [
        ("avx512", "i2", True),
        ("avx2", "u1", True),
        ("sse", "i1", True),
        ("avx2", "u2", False),
        ("neon", "i2", False),
    ],
)
def test_what_fits_int16_is_paired(target, dtype, is_paired):
    a = numbers(dtype, 100, 100)
    kernels = tw.jit(widened, strict=True).plan(a, a.copy(), target=f"cpu:{target}").kernels
    text = "".join(toolchain.assembly(k.compile().source, TARGETS[target]) for k in kernels)
    assert ("pmaddwd" in text) == is_paired


@pytest.mark.parametrize("target", [target.name for target in runnable_targets()])
def test_ragged_edges_and_odd_lengths_wrap_as_numpy_does(target):
    with tw.settings(cpu_target=target):
        for rows, depth, columns in [(37, 101, 45), (40, 128, 64), (19, 15, 9)]:
            a, b = numbers("i2", rows, depth), numbers("i2", depth, columns)
            widening(a, b, out := np.empty((rows, columns), np.int32))
            np.testing.assert_array_equal(out, widened(a, b))


def test_mixed_types_layouts_and_blocks():
    a, b = numbers("u1", 70, 601), numbers("i1", 50, 601).T
    np.testing.assert_array_equal(tw.jit(widened, strict=True)(a, b), widened(a, b), strict=True)
    out = np.empty((70, 50), np.int32)
    blocked = next(c for c in widening.candidates(a, b, out) if "reduction_block=256" in c.name)
    widening.using(blocked)(a, b, out)
    np.testing.assert_array_equal(out, widened(a, b))
