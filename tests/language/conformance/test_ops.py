"""Every op and dtype, as a user spells it, on tiles and on points."""

import math

import ml_dtypes
import numpy as np
import pytest

import tunewright as tw
from tunewright.ir.dtypes import DTYPES
from tunewright.ir.ops import POINTWISE

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
UFUNCS = [f for name in POINTWISE if isinstance(f := getattr(np, name, None), np.ufunc)]
CALLS = [f"np.{f.__name__}({', '.join('ab'[: f.nin])})" for f in UFUNCS if f is not np.ldexp]
OPERATORS = [f"a {sign} b" for sign in "+ - * / // % & | ^ << >> < <= == != >= >".split()]  # noqa: SIM905
OTHERS = [
    "-a",
    "~a",
    "abs(a)",
    "a ** 2",
    "a + 1",
    "a * 0.5",
    "3 - a",
    "a * b + a",
    "np.ldexp(a, 3)",
]
OTHERS += ["np.where(a > b, a, b)", "np.clip(a, 1, 5)", "np.square(a)", "np.logical_xor(a, b)"]
REDUCTIONS = ["sum", "prod", "max", "min", "argmax", "argmin", "any", "all", "mean"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_loop = pytest.mark.parametrize("loop", ["tiles", "grid"])


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        values = [0, 1, 2, 7, 100, -1, -7, info.max, info.min]
        return np.array([n % 2**64 for n in values], np.uint64).astype(dtype)
    return np.array([0, -0.0, 0.25, -0.75, 1, -2.5, 7, np.inf, np.nan]).astype(dtype)


def pairs(left, right):
    return [grid.ravel() for grid in np.meshgrid(edges(left), edges(right))]


def numpys(expressions, **operands):
    """The results of those that NumPy takes, but for any that it computes in half precision."""
    found = {}
    for text in expressions:
        try:
            value = eval(text, {"np": np, **operands})
        except (TypeError, ValueError):
            continue
        if value.dtype != np.float16:
            found[text] = value
    return found


@pytest.fixture
def agree(device, define):
    """One kernel computes all the expressions. Wide outputs show a result of too wide a dtype."""

    def check(loop, setup, expected, *inputs, store=np.float64):
        lines = [f"def generated(x, y, floats, wholes):\n for i in tw.{loop}(len(x)):\n  {setup}"]
        for row, (text, value) in enumerate(expected.items()):
            lines.append(
                f"  {'floats' if value.dtype.kind == 'f' else 'wholes'}[{row}, i] = {text}"
            )
        shape = len(expected), len(inputs[0])
        floats, wholes = np.zeros(shape, store), np.zeros(shape, np.int64)
        tw.kernel(define("\n".join(lines)), device=device)(*inputs, floats, wholes)
        for row, (text, value) in enumerate(expected.items()):
            if value.dtype.kind != "f":
                np.testing.assert_array_equal(wholes[row], value.astype(np.int64), text)
                continue
            # Four ULP of ours and four of NumPy's, and then the rounding of the store.
            tolerance = 8 * np.finfo(value.dtype).eps + float(ml_dtypes.finfo(store).eps)
            got, wanted = floats[row].astype(float), value.astype(store).astype(float)
            np.testing.assert_allclose(got, wanted, rtol=tolerance, err_msg=text)

    return check


@each_loop
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_pointwise(agree, loop, dtype):
    a, b = pairs(dtype, dtype)
    # Integers reach the float functions through a cast, for which one function is enough.
    calls = [c for c in CALLS if dtype.kind == "f" or POINTWISE[c[3 : c.index("(")]].kinds != "f"]
    operators = OPERATORS if dtype in ("bool", "uint8", "int64", "float32") else []
    expected = numpys([*calls, "np.sqrt(a)", *operators, *OTHERS], a=a, b=b)
    agree(loop, "a, b = x[i], y[i]", expected, a, b)


@each_loop
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_half_storage(agree, loop, dtype):
    a, b = pairs(dtype, dtype)
    # They are computed in float32, whose every op is tested above.
    texts = ["a + b", "a / b", "a < b", "-a", "np.exp(a)", "np.maximum(a, b)", "np.isnan(a)"]
    expected = numpys(texts, a=a.astype(np.float32), b=b.astype(np.float32))
    agree(loop, "a, b = x[i], y[i]", expected, a, b, store=dtype)


@each_loop
@pytest.mark.parametrize(
    "names", ["int8 uint8", "int32 float32", "uint64 int64", "bool int16", "float32 float64"]
)
def test_promotion(agree, loop, names):
    a, b = pairs(*map(np.dtype, names.split()))
    agree(loop, "a, b = x[i], y[i]", numpys(OPERATORS, a=a, b=b), a, b)


@each_loop
@pytest.mark.parametrize("dtype", [*DTYPES, *HALVES], ids=str)
def test_casts(agree, loop, dtype):
    a = edges(dtype) if dtype.kind in "biu" else np.array([0, 0.5, 1, 2.75, 100, 127]).astype(dtype)
    spelling = "a.astype(np.{})" if loop == "tiles" else "np.{}(a)"
    expected = {spelling.format(target): a.astype(target) for target in DTYPES}
    agree(loop, "a = x[i]", expected, a, a)


@pytest.mark.parametrize("dtype", [*DTYPES, *HALVES], ids=str)
def test_reductions(agree, numbers, dtype):
    a = numbers(11, 37, dtype=dtype, low=-2 * (dtype.kind != "u"), high=3)
    if dtype.kind not in "biu":
        a[3, 35] = a[3, 36] = np.nan
    texts = [f"a.{name}(axis=1)" for name in REDUCTIONS]
    expected = numpys(texts, a=a.astype(np.float32) if dtype in HALVES else a)
    agree("tiles", "a = x[i, :]", expected, a, a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, *HALVES])
def test_products(gives, numbers, dtype):
    def product(a, b, out):
        for i, j in tw.tiles(out.shape):
            out[i, j] = a[i, :] @ b[:, j]

    a, b = (
        numbers(19, 21, dtype=dtype, low=-3, high=4),
        numbers(21, 23, dtype=dtype, low=-3, high=4),
    )
    gives((a.astype(float) @ b.astype(float)).astype(dtype), product, a, b)


def test_math_module_and_builtins(agree):
    a, b = np.linspace(0.05, 0.95, 19), np.linspace(3, 1.5, 19)
    unary = "sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh erf"
    unary += " fabs floor ceil trunc isnan isinf isfinite"
    texts = [f"math.{name}(a)" for name in unary.split()]
    texts += [f"math.{name}(a, b)" for name in ("atan2", "hypot", "pow", "copysign", "fmod")]
    texts += ["min(a, b, 0.5)", "max(a, b - 2)", "int(-7 * a)", "round(9 * a)", "a * math.pi"]
    expected = {
        text: np.array(
            [eval(text, {"math": math, "a": p, "b": q}) for p, q in zip(a, b, strict=True)]
        )
        for text in texts
    }
    agree("grid", "a, b = x[i], y[i]", expected, a, b)
