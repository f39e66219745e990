import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tunewright as tw
from tunewright.exact import matmul_mod
from tunewright.exact.modular import matmul, product, running

rng = np.random.default_rng(0)
moduli = st.builds(
    lambda bits, number: 2 + number % (2**bits - 1), st.integers(1, 63), st.integers(0, 2**64)
) | st.builds(lambda bits, less: 2**bits - less, st.integers(2, 63), st.integers(0, 2))


def expected(a, b, modulus):
    return (np.array(a, object) @ np.array(b, object)) % modulus


def assert_right(a, b, modulus, **options):
    found, wanted = matmul_mod(a, b, modulus, **options), expected(a, b, modulus)
    assert (found.dtype, found.shape) == (np.int64, np.shape(wanted))
    assert found.tolist() == np.array(wanted, object).tolist()


def drawn(generator, kind, modulus, shape):
    if kind == "edges":
        half = modulus // 2
        edges = [0, 1, -1, half, -half, min(half + 1, modulus - 1), modulus - 1, 1 - modulus]
        return generator.choice(edges, shape)
    low, high = {"reduced": (0, modulus), "small": (-15, 16), "any": (-(2**63), 2**63)}[kind]
    return generator.integers(low, high, shape)


kinds = st.sampled_from(["reduced", "edges", "small", "any"])
sizes = st.integers(24, 28)  # One class of size, so that the examples share their code.


@settings(deadline=None, max_examples=60, derandomize=True)
@given(moduli, kinds, kinds, sizes, sizes, sizes, st.integers(0, 2**32))
def test_every_strategy_agrees_with_python(modulus, left, right, rows, depth, columns, seed):
    generator = np.random.default_rng(seed)
    a = drawn(generator, left, modulus, (rows, depth))
    b = drawn(generator, right, modulus, (depth, columns))
    wanted = expected(a, b, modulus).tolist()
    for strategy in set(matmul_mod.plan(a, b, modulus).strategies) - {"strassen-winograd"}:
        assert matmul_mod(a, b, modulus, strategy=strategy).tolist() == wanted, strategy


@pytest.mark.parametrize("modulus", [2, 2**63 - 25, 2**63])
@pytest.mark.parametrize("shape", [(48, 50, 52), (47, 49, 51)])
def test_strassen_with_even_and_odd_sizes(modulus, shape):
    a, b = drawn(rng, "edges", modulus, shape[:2]), drawn(rng, "any", modulus, shape[1:])
    assert_right(a, b, modulus, strategy="strassen-winograd")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((24,), (24,)),
        ((24, 24), (24,)),
        ((24,), (24, 24)),
        ((2, 12, 24), (24, 24)),
        ((24,), (2, 24, 24)),
        ((2, 1, 5, 24), (3, 24, 24)),
        ((0, 3), (3, 4)),
        ((2, 0), (0, 4)),
        ((0,), (0,)),
        ((0, 2, 3), (1, 3, 4)),
    ],
)
def test_shapes_are_matmuls(left, right):
    assert_right(rng.integers(0, 1021, left), rng.integers(0, 1021, right), 1021, check=True)


@pytest.mark.parametrize("strategy", ["direct", "int16-primes", "int16-3-limbs"])
def test_a_batch_in_pieces(strategy, monkeypatch):
    monkeypatch.setattr(matmul, "_MOST_STACKED", 2500)
    a, b = rng.integers(0, 2**31, (5, 12, 24)), rng.integers(0, 2**31, (5, 24, 24))
    assert_right(a, b, 2**31, strategy=strategy)


def test_rows_in_blocks(monkeypatch):
    monkeypatch.setattr(running, "_MOST_SUMS_BYTES", 0)
    monkeypatch.setattr(running, "_FEWEST_ROWS", 28)
    a, b = rng.integers(0, 2**62, (77, 24)), rng.integers(0, 2**62, (24, 24))
    assert_right(a, b, 2**62 + 1, strategy="int16-primes")


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "u8"])
def test_dtypes_at_their_ends(dtype):
    ends = [0, 1] if dtype == "?" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    a = rng.choice(np.array(ends, dtype), (24, 24))
    for modulus in (101, 2**63):
        found = matmul_mod(a, a, modulus, strategy="int16-primes")
        assert found.tolist() == expected(a.tolist(), a.tolist(), modulus).tolist()


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_large_unreduced_operands(dtype):
    a = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (400, 400), dtype)
    a[0, :2], b = (np.iinfo(dtype).min, np.iinfo(dtype).max), rng.integers(0, 9, 400)
    for modulus in (2**63, 10**18 + 3):
        assert_right(a, b, modulus)


def test_big_integers_and_layouts_leave_the_arguments_alone():
    big = [[(-3) ** (row + 7 * column) for column in range(24)] for row in range(24)]
    grid = rng.integers(-1020, 1021, (48, 48))
    grid.flags.writeable = False
    for view in (grid[:24, :24].T, grid[::2, ::-2], np.broadcast_to(grid[0, :24], (24, 24))):
        assert_right(big, view, 1021, strategy="int16-centred")
        assert_right(view, view, 1021, strategy="int16-centred")


def test_the_unchecked_form():
    a, b = rng.integers(-9, 9, (24, 24)), rng.integers(-(2**63), 2**63, (24, 24))
    assert product(a, b, 2**63).tolist() == expected(a, b, 2**63).tolist()
    assert product(a, b[:, :0], 7).shape == (24, 0)


def test_a_new_modulus_compiles_nothing():
    def run(modulus):
        a, b = rng.integers(0, modulus, (2, 24, 24))
        assert_right(a, b, modulus, strategy="int16-primes")

    run(2**62 - 57)
    before = tw.stats().compiles
    for modulus in (2**63, 10**18, 3**38):
        run(modulus)
    assert tw.stats().compiles == before


@pytest.mark.parametrize(
    ("a", "b", "modulus", "error", "words"),
    [
        ([[1.0]], [[1]], 7, TypeError, "a must hold integers, not float"),
        ([[1]], np.ones((1, 1)), 7, TypeError, "b must hold integers, not float64"),
        ([[1]], [[1]], 1, ValueError, "modulus must be from 2"),
        ([[1]], [[1]], 7.0, TypeError, "modulus must be an integer"),
        ([[1, 2]], [[1, 2]], 7, ValueError, r"\(1, 2\) and \(1, 2\) do not match"),
        (3, [1], 7, ValueError, "not scalars"),
        (np.ones((2, 1, 1), int), np.ones((3, 1, 1), int), 7, ValueError, "broadcast"),
    ],
)
def test_bad_input(a, b, modulus, error, words):
    with pytest.raises(error, match=words):
        matmul_mod(a, b, modulus)
