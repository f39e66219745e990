"""Every ufunc, for every dtype and with Python numbers, against NumPy."""

import itertools
import operator
from dataclasses import replace

import numpy as np
import pytest

from tunewright.graph.tracing import Unsupported, compiled_names
from tunewright.ir.dtypes import DTYPES
from tunewright.ir.ops import POINTWISE

UFUNCS = sorted(
    {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature} - {np.isnat},
    key=lambda f: f.__name__,
)
# Which zero these give for 0.0 beside -0.0 differs between NumPy's own loops.
EITHER_ZERO = (np.fmax, np.fmin, np.maximum, np.minimum)


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        finite = [0, 1, 0.5, 2.5, 7, np.nextafter(dtype.type(1024), 0), info.max, info.tiny / 4]
        return np.array([np.nan, np.inf, -np.inf, *finite, *(-float(v) for v in finite)], dtype)
    info = np.iinfo(dtype)
    return np.array([v for v in (info.min, -7, -1, 0, 1, 2, 12, info.max) if v >= info.min], dtype)


def may_refuse(ufunc, *operands):
    try:
        kinds = tuple(getattr(each, "dtype", type(each)) for each in operands)
        loop = ufunc.resolve_dtypes(
            tuple(np.dtype(bool) if k is bool else k for k in kinds) + (None,) * ufunc.nout
        )
    except TypeError:
        return False
    signed_exponent = ufunc is np.power and loop[1].kind == "i" and np.ndim(operands[1]) > 0
    return np.float16 in loop or (signed_exponent and operands[1].dtype.kind == "i")


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_ufunc_on_edge_values(check, ufunc, monkeypatch):
    if ufunc is np.float_power:
        # It is traced as a power, which NumPy rounds in another way where there is AVX-512.
        monkeypatch.setitem(POINTWISE, "power", replace(POINTWISE["power"], meaning=ufunc))
    assert f"np.{ufunc.__name__}" in compiled_names()
    mixed = [("i8", "u8"), ("u8", "i1"), ("i1", "u1"), ("f4", "i4"), ("?", "f4"), ("f4", "i2")]
    cases = [(d,) * ufunc.nin for d in DTYPES] + mixed * (ufunc.nin == 2)
    compared = 0
    for dtypes in cases:
        operands = [edge_values(np.dtype(dtype)) for dtype in dtypes]
        operands[0] = operands[0][:, None]
        compared += check(
            lambda *xs: ufunc(*xs),
            *operands,
            ulps=1 if ufunc in EITHER_ZERO else 0,
            may_refuse=may_refuse(ufunc, *operands),
        )
    assert compared >= 2


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "lshift",
        "and_",
        "lt",
        "ge",
        "eq",
        "ne",
    ],
)
def test_operators_with_numbers(check, name):
    apply = getattr(operator, name)
    numbers = [True, 2, -3, 300, 2**63, -(2**70), 1.5, np.float32(2), np.int64(3)]
    for dtype, number in itertools.product(("?", "u1", "i4", "u8", "f4"), numbers):
        x = np.array([0, 1, 5], dtype)
        check(lambda x, n: apply(x, n), x, number, ulps=2)
        check(lambda x: apply(x, number), x, ulps=2)  # noqa: B023
        check(lambda x, n: apply(n, x), x, number, ulps=2, may_refuse=name == "pow")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where(x > 1, x, 0.5),
        lambda x: np.where(x, 1, 2.0),
        lambda x: np.where(x.sum() > 0, 1, 0),
        lambda x: np.clip(x, 1, 3),
        lambda x: np.clip(x, max=2.5),
        lambda x: x.clip(x[0], None),
        lambda x: (x.astype(np.int16), x.astype(x.dtype, copy=False), x.astype(bool)),
        lambda x: (np.asarray(x), np.array(x), np.asarray(x, float), np.copy(x), x.copy()),
        lambda x: (np.float32(x), np.float64(x.sum()), np.asarray(x.sum())),
        lambda x: (np.round(x / 3, 2), (x * 7.0).round(-1), np.round(x * 1)),
        lambda x: (np.zeros_like(x), np.ones_like(x, bool), np.full_like(x, 2.5)),
        lambda x: np.zeros((2, 1), np.int8) + np.ones(x.shape, x.dtype) + np.full(3, 2),
        lambda x: np.add(x, 1, dtype=np.float64) + np.logical_and(x, 0.5),
        lambda x: (np.shape(x), np.ndim(x), np.result_type(x, 1.0), x.nbytes, len(x)),
        lambda x: x * [1, 2, 3] + np.arange(3.0),
        lambda x: divmod(x, 2),
    ],
)
@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f4", "f8"])
def test_functions(check, function, dtype):
    assert check(function, np.array([[0, 1, 2], [3, 4, 5]], dtype))


def test_scipy_special(check):
    from scipy import special

    for dtype in ("f4", "f8"):
        x = np.linspace(-30, 30, 41, dtype=dtype)
        assert check(lambda x: (special.erf(x), special.expit(x)), x, ulps=4)


def test_a_run_time_integer_exponent_must_stay_natural(traced):
    x = np.arange(4)
    power = traced(lambda x, n: x**n, x, 2)
    assert power(x, 3).tolist() == [0, 1, 8, 27]
    assert not power.applies(x, -1)


def test_a_run_time_exponent_of_a_half_is_a_square_root(check):
    for exponent in (0.5, 1.5):
        assert check(lambda x, e: x**e, np.array([-np.inf, -0.0, 4.0]), exponent)


def test_a_comparison_beyond_the_dtype_holds_only_on_that_side(traced):
    x = np.array([0, 255], np.uint8)
    less = traced(lambda x, n: x < n, x, 300)
    assert less(x, 2**80).all()
    assert not less.applies(x, -1)
    assert not less.applies(x, 5)


@pytest.mark.parametrize(
    "x",
    [
        np.ones(2, object),
        np.ones(2, np.dtype(float).newbyteorder()),
        np.ma.array([1.0, 2.0]),
    ],
)
def test_other_arrays_are_refused(traced, x):
    with pytest.raises(Unsupported) as refusal:
        traced(lambda x: x + 1, x)
    assert len(refusal.value.guards) == 1
