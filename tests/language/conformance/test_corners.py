"""Corners in which a GPU's own language differs from NumPy: literals, roundings and atomics."""

import ml_dtypes
import numpy as np
import pytest

import tunewright as tw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def rows_of(device, define):
    """What the kernel, and then NumPy, make of each expression of `a`."""

    def compute(texts, a):
        lines = ["def generated(x, out):\n for i in tw.tiles(len(x)):\n  a = x[i]"]
        lines += [f"  out[{row}, i] = {text}" for row, text in enumerate(texts)]
        out = np.ones((len(texts), len(a)), a.dtype)
        tw.kernel(define("\n".join(lines)), device=device)(a, out)
        expected = (eval(text, {"np": np, "a": a}).astype(a.dtype) for text in texts)
        return zip(texts, out, expected, strict=True)

    return compute


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64"])
def test_integer_literals(rows_of, dtype):
    info = np.iinfo(dtype)
    numbers = [0, 1, 6, 7, 8, 100, -1, -7, -8, info.max, info.min]
    a = np.array([n % 2**64 for n in numbers], np.uint64).astype(dtype)
    literals = [0, 7, 8, info.max, *([-1, -7, info.min] if info.min else [])]
    texts = [f"a {sign} {n}" for sign in ("//", "%", "+", "<") for n in literals]
    texts += [f"a {sign} {n}" for sign in ("<<", ">>") for n in (3, info.bits - 1, info.bits)]
    texts += ["100 // a", "1 << a", "a ** 3", "a ** 5"]
    for text, got, expected in rows_of(texts, a):
        np.testing.assert_array_equal(got, expected, text)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_literals(rows_of, dtype):
    a = np.array([0, -0.0, 0.1, np.float32(0.1), -3, 2**24 + 1, np.inf, -np.inf, np.nan], dtype)
    literals = ["0.1", "-0.0", "4.0", "16777217.0", "-np.inf", "np.nan"]
    texts = [f"a {sign} {n}" for sign in ("+", "*", "<", "==") for n in literals]
    texts += [f"np.where(a > 0, a, {n})" for n in literals]
    texts += ["a / 4", "a / -0.0", "-a", "0 - a", "np.copysign(a, -0.0)"]
    for text, got, expected in rows_of(texts, a):
        np.testing.assert_array_equal(got, expected, text)
        assert (np.signbit(got) == np.signbit(expected))[expected == 0].all(), text


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_with_a_literal_exponent(rows_of, dtype):
    a = np.array([0, -0.0, 0.3, 7, -2.5, 1e-9, 1e9, np.inf, -np.inf, np.nan], dtype)
    exponents = [3, 4, -1, -2, 1.5, -0.5, -1.5]
    rows = rows_of([f"np.power(a, {exponent})" for exponent in exponents], a)
    for text, got, expected in rows:
        np.testing.assert_allclose(got, expected, rtol=5 * np.finfo(dtype).eps, err_msg=text)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_halves_are_rounded_once_and_to_even(gives, half, dtype):
    def copy(x, out):
        for i in tw.tiles(len(x)):
            out[i] = x[i]

    step, nudge = float(ml_dtypes.finfo(half).eps), float(np.finfo(dtype).eps)
    tie, odd_tie = 1 + step / 2, 1 + 3 * step / 2
    x = np.array([tie, tie + nudge, odd_tie, odd_tie - nudge, -tie - nudge, np.inf], dtype)
    expected = np.array([1, 1 + step, 1 + 2 * step, 1 + step, -1 - step, np.inf], half)
    gives(expected, copy, x)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16])
def test_atomics_on_neighbours_within_a_word(results, numbers, dtype):
    def update(x, where, totals, highest, claimed):
        for i in tw.tiles(len(x)):
            tw.atomic_add(totals, where[i], x[i])
            tw.atomic_max(highest, where[i], x[i])
            tw.atomic_cas(claimed, where[i], 0, 9)

    x, where = numbers(43, low=-120, high=120, dtype=dtype), np.arange(43) % 6
    start = np.array([0, 5, 0, 1, 100, 0, 0], dtype)
    totals, highest = start.copy(), start.copy()
    np.add.at(totals, where, x)
    np.maximum.at(highest, where, x)
    for got in results(update, x, where, start, start, start):
        np.testing.assert_array_equal(got[2:], [totals, highest, [9, 5, 9, 1, 100, 9, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_wins_an_atomic_extreme(results, dtype):
    def update(x, lowest, highest):
        for i in tw.tiles(len(x)):
            tw.atomic_min(lowest, i, x[i])
            tw.atomic_max(highest, i, x[i])

    edges = np.array([np.nan, -np.nan, np.inf, -np.inf, 2, -2, 3, -3, 0], dtype)
    x, start = (grid.ravel() for grid in np.meshgrid(edges, edges))
    for _, lowest, highest in results(update, x, start, start):
        np.testing.assert_array_equal(lowest, np.minimum(x, start))
        np.testing.assert_array_equal(highest, np.maximum(x, start))
