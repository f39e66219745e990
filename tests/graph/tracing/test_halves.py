"""float16 and bfloat16: NumPy's dtypes and roundings, with sums in float32."""

import subprocess
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tunewright as tw
from tunewright.graph.tracing.calls.formulas import FORMULAS

HALVES = [np.float16, bfloat16]
EDGES = [0, -0.0, 1, -1, 0.3, -2.5, 7, 100.5, 6e-8, 1e-39, 65504, -3e38, np.inf, -np.inf, np.nan]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_same(got, expected, steps=0):
    """`steps` is how many values of the dtype may lie between the two."""
    assert (type(got), got.dtype, got.shape) == (type(expected), expected.dtype, expected.shape)
    spacing = 2.0**-7 if got.dtype == bfloat16 else 2.0**-10
    np.testing.assert_allclose(got.astype(float), expected.astype(float), steps * spacing)


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("name", [n for n in FORMULAS if isinstance(getattr(np, n, 0), np.ufunc)])
def test_each_ufunc_rounds_as_numpy_does(name, half, traced):
    ufunc, edges = getattr(np, name), np.array(EDGES).astype(half)
    args = [edges[:, None], edges][: ufunc.nin]
    try:
        expected = ufunc(*args)
    except TypeError:
        with pytest.raises(TypeError):
            traced(lambda *arrays: ufunc(*arrays), *args)
        return
    got = traced(lambda *arrays: ufunc(*arrays), *args)(*args)
    for pair in zip(got, expected, strict=True) if ufunc.nout > 1 else [(got, expected)]:
        assert_same(*pair, steps=name not in ("add", "subtract", "multiply", "divide", "sqrt"))


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("device", ["cpu", "interpreter"])
def test_a_chain_rounds_after_each_op_for_every_half(half, device):
    def chain(x, y, scale):
        return np.maximum(-abs(x * y + x), y) * scale - 0.1, (x / 3).astype(np.float32)

    x = np.arange(1 << 16, dtype=np.uint16).view(half)
    y, compiled = np.random.default_rng(0).permutation(x), tw.jit(chain, device=device, strict=True)
    # The second is a tie once it has been rounded to float32.
    for scale in (1.7, 1 + 2.0**-11 + 2.0**-40, 1e6):
        for pair in zip(compiled(x, y, scale), chain(x, y, scale), strict=True):
            assert_same(*pair)
    assert len(compiled.plan(x, y, 1.0).kernels) == 1


@pytest.mark.parametrize("half", HALVES)
def test_powers_of_one_half(half):
    def roots(x):
        return x**0.5, np.power(x, 0.5)

    x = np.array([-np.inf, -0.0, 4, -1], half)
    for got, expected in zip(tw.jit(roots, strict=True)(x), roots(x), strict=True):
        assert_same(got, expected)
        assert np.signbit(got[1]) == np.signbit(expected[1])


def test_scalars():
    half = np.float16

    def scaled(x, scale):
        return x * scale + half(0.3) + half(x[0]) + x.astype(np.float32).astype(half)

    x, compiled = np.arange(4).astype(half), tw.jit(scaled, strict=True)
    for scale in (half(3), half(-0.7), 5):
        assert_same(compiled(x, scale), scaled(x, scale))


@pytest.mark.parametrize("half", HALVES)
def test_promotion_and_casts(half):
    others = [bool, np.int8, np.uint16, np.int64, *HALVES, np.float32, np.float64]

    def mixed(x, *arrays):
        there_and_back = [(x.astype(a.dtype), a.astype(x.dtype), x + a) for a in arrays]
        products = x @ x, np.dot(x, x), x.clip(1, 5), np.where(x > 2, x, 0), x * np.float16(3)
        return [*products, x.argmax(), *(each for three in there_and_back for each in three)]

    values = np.array([0, 1, 2.5, 3, 7])
    args = [values.astype(dtype) for dtype in (half, *others)]
    for pair in zip(tw.jit(mixed, strict=True)(*args), mixed(*args), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(0),
        lambda x: x.mean(0),
        lambda x: x.var(0),
        lambda x: x.std(),
        lambda x: x.max(0, initial=1.25),
        lambda x: np.dot(x.T, x),
        lambda x: x[:9].prod(0),
    ],
)
def test_sums_are_kept_in_float32(function, half):
    x = np.random.default_rng(0).uniform(0.5, 1.5, (6000, 3)).astype(half)
    expected = function(x.astype(np.float64)).astype(half)
    assert_same(tw.jit(function, strict=True)(x), expected, steps=1)


@pytest.mark.parametrize("half", HALVES)
def test_a_product_runs_on_tensor_cores(half):
    offline = pytest.importorskip("tunewright.backends.triton.host.offline", exc_type=ImportError)
    x = np.zeros((1024, 1024), half)
    (kernel,) = tw.jit(lambda a, b: np.maximum(a @ b, 0)).plan(x, x, target="cuda:sm_90").kernels
    (function,) = offline.assemble(kernel.compile(), "sm_90")
    assert "wgmma" in function["ptx"]


def test_other_programs_load_none_of_this():
    script = (
        "import sys, numpy as np, tunewright as tw; tw.jit(lambda x: x + 1).plan(np.ones(3));"
        "assert not {'ml_dtypes', 'tunewright.graph.tracing.wide'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
