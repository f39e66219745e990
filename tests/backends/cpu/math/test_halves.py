"""Casts to and from the half types must give NumPy's and ml_dtypes' bits."""

import ml_dtypes
import numpy as np
import pytest

from tunewright.backends.cpu.llvm.toolchain import assembly
from tunewright.backends.cpu.targets import TARGETS
from tunewright.ir.dtypes import DTYPES, FLOAT32, FLOAT64, FLOATS

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
EVERY_PATTERN = np.arange(1 << 16, dtype=np.uint16)

pytestmark = pytest.mark.parametrize("half", HALVES, ids=str)


def assert_casts(apply, values, dtype, **options):
    found, expected = apply("convert", values, result=dtype, **options), values.astype(dtype)
    numbers = ~np.isnan(expected.astype(FLOAT64))
    assert np.isnan(found[~numbers].astype(FLOAT64)).all()
    bits = f"u{dtype.itemsize}"
    np.testing.assert_array_equal(found[numbers].view(bits), expected[numbers].view(bits))


@pytest.mark.parametrize("lanes", [1, 8])
def test_every_half_widens_exactly(apply, half, lanes):
    for dtype in (*FLOATS, np.dtype(bool), *set(HALVES) - {half}):
        assert_casts(apply, EVERY_PATTERN.view(half), dtype, lanes=lanes)


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_ties_and_their_neighbours_round_to_nearest_even(apply, half, source, lanes):
    exact = EVERY_PATTERN.view(half).astype(source)
    ties = exact[:-1] / 2 + exact[1:] / 2
    ties = np.append(ties, np.array([65520, 2.0**128 - 2.0**119], source))
    near = [np.nextafter(ties, source.type(side)) for side in (-np.inf, np.inf)]
    anything = np.frombuffer(np.random.default_rng(0).bytes(1 << 18), source)
    assert_casts(apply, np.concatenate([exact, ties, *near, anything]), half, lanes=lanes)


def test_integers_go_both_ways(apply, half):
    for dtype in (dtype for dtype in DTYPES if dtype.kind != "f"):
        assert_casts(apply, np.arange(-70000, 70000, 7).astype(dtype), half)
        assert_casts(apply, np.arange(0, 120, 0.25).astype(half), dtype)


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_no_target_calls_a_library(text_of_loop, half, target):
    for source, result in [(half, FLOAT32), (FLOAT32, half), (FLOAT64, half), (half, FLOAT64)]:
        for lanes in (1, 16):
            code = assembly(text_of_loop(target, "convert", (source,), result, lanes), target)
            assert not {"call", "callq", "bl"} & set(code.split())
