"""Compiled functions of complex numbers: NumPy's special values, and errors within a few ULP."""

import os

import numpy as np
import pytest

import tunewright as tw

SAMPLES = int(os.environ.get("ULP_SAMPLES", "400"))
DTYPES = [np.complex64, np.complex128]
# The largest error of either part, in units in the last place of that part.
BOUNDS = {
    **dict.fromkeys(["absolute", "angle", "sqrt", "log", "reciprocal"], 4),
    **dict.fromkeys(["exp", "sin", "cos", "sinh", "cosh", "log2", "log10"], 6),
    **dict.fromkeys(["tan", "tanh"], 12),
}
EXACT = ["negative", "positive", "conjugate", "rint", "isnan", "isinf", "isfinite", "logical_not"]
EXACT_PAIRS = ["add", "subtract", "equal", "not_equal", "less", "greater_equal", "logical_and"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def joined(real, imag, dtype):
    z = np.empty(np.broadcast(real, imag).shape, dtype)
    z.real, z.imag = real, imag
    return z.ravel()


def edges(dtype, *, extreme=True):
    limits = np.finfo(dtype)
    sizes = [0, 0.5, 1, 3, np.inf]
    if extreme:
        sizes += [limits.smallest_subnormal, limits.tiny, np.log(limits.max) + 0.2, limits.max]
    parts = np.array([*sizes, *np.negative(sizes), np.nan])
    return joined(parts[:, None], parts, dtype)


def samples(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    signs = rng.choice([-1, 1], (2, SAMPLES))
    families = [
        rng.normal(size=(2, SAMPLES)),
        rng.normal(size=(2, SAMPLES)) * 30,
        rng.uniform(-1.1, 1.1, (2, SAMPLES)) * np.log(limits.max),
        signs * 2 ** rng.uniform(-30, 30, (2, SAMPLES)),
        signs * 2 ** rng.uniform(limits.minexp - 10, limits.maxexp - 1, (2, SAMPLES)),
    ]
    circle = np.exp(1j * rng.uniform(-np.pi, np.pi, SAMPLES)).astype(dtype)
    return np.concatenate([*(joined(*family, dtype) for family in families), circle])


def compiled(function, *args):
    return tw.jit(lambda *arrays: function(*arrays), strict=True)(*args)


def parts(z):
    return np.stack([z.real, z.imag], -1)


def assert_special_values(got, expected, given, *, signs=True):
    """The sign of a zero or an infinity counts, but for where C leaves it open: beside a NaN."""
    assert got.dtype == expected.dtype
    ours, theirs = parts(got), parts(expected)
    has_sign = signs & ~np.isnan(got)[:, None] & ~np.isnan(given)[:, None]
    ours, theirs = (np.where(has_sign, each, abs(each)) for each in (ours, theirs))
    limits = np.finfo(got.dtype)
    close = np.isclose(ours, theirs, 16 * limits.eps, 4 * limits.smallest_subnormal, equal_nan=True)
    right = (close & ((np.signbit(ours) == np.signbit(theirs)) | np.isnan(theirs))).all(-1)
    assert right.all(), list(zip(given[~right], got[~right], expected[~right], strict=True))[:6]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", BOUNDS)
def test_function_is_accurate_and_has_numpys_special_values(name, dtype):
    function, special, z = getattr(np, name), edges(dtype), samples(dtype)
    got = compiled(function, np.concatenate([special, z]))
    open_sign = np.isinf(special.real) & np.isinf(special.imag)
    assert_special_values(
        got[: len(special)], function(special), special, signs=~open_sign[:, None]
    )

    wider = np.complex128 if dtype is np.complex64 else np.clongdouble
    if np.finfo(wider).eps == np.finfo(dtype).eps:
        pytest.skip("this platform has no float wider than float64 to compare with")
    exact, ours = parts(function(z.astype(wider))), parts(got[len(special) :])
    rounded = exact.astype(ours.dtype)
    usable = np.isfinite(rounded)
    if name == "reciprocal":  # NumPy's formula, and so ours, loses digits among the subnormals.
        small, large = np.sort(abs(parts(z))).T
        usable &= (np.minimum(small / large, large) > np.finfo(dtype).tiny)[:, None]
    error = float((abs(ours - exact)[usable] / np.spacing(abs(rounded[usable]))).max())
    print(f"{name} {np.dtype(dtype)}: {error:.1f} ULP")
    assert error <= BOUNDS[name]


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_functions_and_comparisons(dtype):
    def everything(a, b):
        pairs = [getattr(np, name)(a, b) for name in EXACT_PAIRS]
        return [*(getattr(np, name)(a) for name in EXACT), *pairs, np.where(a, b, a)]

    a, b = (each.ravel() for each in np.meshgrid(edges(dtype)[::3], edges(dtype)[::2]))
    for got, expected in zip(compiled(everything, a, b), everything(a, b), strict=True):
        assert got.dtype == expected.dtype
        np.testing.assert_array_equal(parts(got), parts(expected))
        assert (np.signbit(parts(got)) == np.signbit(parts(expected)))[parts(got) == 0].all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a * b,
        lambda a, b: a / b,
        lambda a, b: a * b.real,
        lambda a, b: a / b.real,
        lambda a, b: a.real / b,
        lambda a, b: np.exp(1j * b.real) * np.exp(-2j * a.imag / 3),
    ],
)
def test_products_and_quotients_of_special_values(function, dtype):
    special = edges(dtype, extreme=False)
    a, b = (each.ravel() for each in np.meshgrid(special, special))
    got, expected = compiled(function, a, b), function(a, b)
    np.testing.assert_allclose(parts(got), parts(expected), 1e-6, 1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_quotient_does_not_overflow_needlessly(dtype):
    limits = np.finfo(dtype)
    z = np.array([limits.max / 16, limits.tiny * 16], dtype) * dtype(1 + 2j)
    np.testing.assert_allclose(compiled(lambda a, b: a / b, z, z.conj()), -0.6 + 0.8j, 1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 7, -1, -4, 0.5, 2.0, 1.5, 1 - 2j, None])
def test_powers(exponent, dtype):
    z = np.concatenate([edges(dtype, extreme=False), samples(dtype)[:50]])
    if exponent is None:
        exponent = np.array([0, 1, 2, 3, 5, -2, 0.3, 1j, np.nan], dtype)[:, None]
    got, expected = compiled(lambda z, p: z**p, z, exponent), z**exponent
    assert got.dtype == expected.dtype
    size = np.where(np.isfinite(expected), abs(expected), 1)[..., None] + np.finfo(dtype).tiny
    tolerance = 32 * np.finfo(dtype).eps
    np.testing.assert_allclose(parts(got) / size, parts(expected) / size, tolerance, tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", [np.exp2, np.expm1, np.log1p, np.square])
def test_functions_that_follow_numpys_own_formula(function, dtype):
    z = np.concatenate([edges(dtype, extreme=False), samples(dtype)[:SAMPLES]])
    tolerance = 64 * np.finfo(dtype).eps
    np.testing.assert_allclose(
        parts(compiled(function, z)), parts(function(z)), tolerance, tolerance
    )
