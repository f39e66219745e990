"""Casts give the CPU's bits, and a dtype that the adapter lacks is refused."""

import ml_dtypes
import numpy as np
import pytest

from tests.harnesses import llvm_loops
from tests.harnesses.op_samples import assert_same, edges, random_values
from tests.harnesses.wgsl_shaders import flush, run
from tunewright.backends.cpu.targets import host_architecture, host_target
from tunewright.backends.webgpu.adapter import Capabilities, portable
from tunewright.backends.webgpu.scalars import Scalars
from tunewright.ir.dtypes import DTYPES, FLOAT32, FLOAT64, FLOATS
from tunewright.support.errors import DeviceError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
EVERY_PATTERN = np.arange(1 << 16, dtype=np.uint16)


def cast(x, dtypes, liberties=()):
    def compute(scalars, text):
        return {dtype: (scalars.cast(text, x.dtype, dtype), dtype) for dtype in dtypes}

    return run(compute, x, liberties=liberties)


def assert_casts(found, expected, x):
    comparable = (y.astype(FLOAT32) if y.dtype in HALVES else y for y in (found, expected))
    assert_same(*comparable, [np.str_(found.dtype), x])


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_are_numpys(source):
    x = np.concatenate([edges(source), random_values(np.random.default_rng(10), source)])
    for dtype, found in cast(x, [*DTYPES, HALVES[0]]).items():
        defined = np.ones(len(x), bool)
        if source.kind == "f" and dtype.kind in "iu":
            info, whole = np.iinfo(dtype), np.trunc(x.astype(FLOAT64))
            defined = (whole >= info.min) & (whole < info.max + 1)
        assert_casts(found[defined], x[defined].astype(dtype), x[defined])


@pytest.mark.skipif(host_architecture() != "x86_64", reason="the results are those of x86-64")
@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_floats_out_of_range_give_what_the_cpu_gives(source):
    x = np.concatenate([edges(source), random_values(np.random.default_rng(11), source)])
    for dtype, found in cast(x, [dtype for dtype in DTYPES if dtype.kind in "iu"]).items():
        assert_casts(found, llvm_loops.run(host_target(), "convert", x, result=dtype), x)


@pytest.mark.parametrize("source", [*DTYPES, *HALVES], ids=str)
def test_casts_of_literals(source):
    numbers = np.array([0, -1, 100] if source.kind in "biu" else [0, -1, 3e38, np.nan])
    numbers, dtypes = numbers.astype(source), [*DTYPES, *HALVES]

    def compute(scalars, _):
        return {
            (n, dtype): (scalars.cast(scalars.literal(number), source, dtype), dtype)
            for n, number in enumerate(numbers)
            for dtype in dtypes
        }

    loaded = cast(numbers, dtypes)
    for (n, dtype), found in run(compute, numbers[:1]).items():
        assert_casts(found, loaded[dtype][n : n + 1], numbers[n])


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_every_half_widens_exactly(half):
    x = EVERY_PATTERN.view(half)
    for dtype, found in cast(x, [FLOAT32, np.dtype(bool), *HALVES], [flush]).items():
        assert_casts(found, x.astype(dtype), x)


@pytest.mark.parametrize("half", HALVES, ids=str)
@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_ties_and_their_neighbours_round_to_nearest_even(half, source):
    exact = EVERY_PATTERN.view(half).astype(source)
    ties = np.append(exact[:-1] / 2 + exact[1:] / 2, np.array([65520, 2.0**128 - 2.0**119], source))
    near = [np.nextafter(ties, source.type(side)) for side in (-np.inf, np.inf)]
    x = np.concatenate([exact, ties, *near])
    assert_casts(cast(x, [half])[half], x.astype(half), x)


@pytest.mark.parametrize("source", ["int32", "uint32", "int64", "uint64"])
def test_wide_integers_round_to_bfloat16_once(source):
    """257 lies halfway between two bfloat16s, which float32 would not tell from just above it."""
    shifts = np.arange(1, np.iinfo(source).max.bit_length() - 8).astype(source)
    ties, sign = 257 << shifts, -1 if source[0] == "i" else 1
    x = np.concatenate([ties - 1, ties, ties + 1]) * sign
    expected = np.concatenate([256 << shifts, 256 << shifts, 258 << shifts]) * sign
    assert_casts(cast(x, HALVES[1:])[HALVES[1]], expected.astype(FLOAT32), x)


@pytest.mark.parametrize(
    ("capabilities", "dtype", "feature"),
    [
        (portable(), "int64", "shader-int64"),
        (portable(), "uint64", "shader-int64"),
        (Capabilities(int64=True), "float64", "shader-f64"),
    ],
)
def test_a_dtype_that_the_adapter_lacks_is_named(capabilities, dtype, feature):
    scalars, dtype = Scalars(capabilities), np.dtype(dtype)
    for use in (
        lambda: scalars.literal(dtype.type(1)),
        lambda: scalars.pointwise("less", dtype, ["x", "y"]),
        lambda: scalars.cast("x", FLOAT32, dtype),
        lambda: scalars.cast("x", dtype, FLOAT32),
        lambda: scalars.from_words(["low", "high"], dtype),
    ):
        with pytest.raises(DeviceError, match=f"{dtype}.*{feature}"):
            use()
