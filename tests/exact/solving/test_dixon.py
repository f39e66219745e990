import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tunewright as tw
from tunewright.exact import solve
from tunewright.exact.solving import dixon, lifting, recovery


def by_fractions(a, b):
    """Gauss-Jordan elimination. None if singular."""
    rows = [[Fraction(each) for each in (*left, right)] for left, right in zip(a, b, strict=True)]
    for k in range(len(rows)):
        pivot = next((r for r in range(k, len(rows)) if rows[r][k]), None)
        if pivot is None:
            return None
        rows[k], rows[pivot] = rows[pivot], rows[k]
        own = [each / rows[k][k] for each in rows[k]]
        rows = [[x - row[k] * y for x, y in zip(row, own, strict=True)] for row in rows]
        rows[k] = own
    return [row[-1] for row in rows]


def assert_solves(a, b):
    a, b, x = np.array(a, object), np.array(b, object), solve(a, b)
    assert x.shape == b.shape
    assert all(type(each) is Fraction and type(each.numerator) is int for each in x.flat)
    assert all(math.gcd(*each.as_integer_ratio()) == 1 for each in x.flat)
    common = math.lcm(*{each.denominator for each in x.flat})
    scaled = [each.numerator * (common // each.denominator) for each in x.flat]
    assert (a @ np.array(scaled, object).reshape(b.shape) == common * b).all()
    return x


def random_integers(bits, *shape):
    rng = random.Random(bits)
    values = [rng.randrange(-(2**bits), 2**bits) for _ in range(math.prod(shape))]
    return np.array(values, object).reshape(shape)


EDGES = st.sampled_from([0, 1, -1, 2**63 - 1, -(2**63), 2**63, 2**64, 16777213, 8388606, -8388607])
ENTRIES = [st.integers(-1, 1), st.integers(-99, 99), EDGES, st.integers(-(2**130), 2**130)]


def lists_of(count, items):
    return st.lists(items, min_size=count, max_size=count)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from([1, 3]), st.sampled_from(ENTRIES), st.sampled_from(ENTRIES))
def test_it_agrees_with_elimination_in_fractions(data, order, left, right):
    a, b = data.draw(lists_of(order, lists_of(order, left))), data.draw(lists_of(order, right))
    if (expected := by_fractions(a, b)) is None:
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            solve(a, b)
    else:
        assert solve(a, b).tolist() == expected


@pytest.mark.parametrize(
    ("order", "bits", "sides", "side_bits"),
    [(70, 3, (), 3), (70, 31, (), 31), (70, 31, (3,), 900), (33, 300, (), 1), (3, 9000, (), 9000)],
)
def test_dense_systems(order, bits, sides, side_bits):
    assert_solves(random_integers(bits, order, order), random_integers(side_bits, order, *sides))


@pytest.mark.parametrize("count", [1, 2])
def test_the_largest_digits_give_exact_sums(count):
    # The solution -1/2 has p // 2 for every digit, and so has almost every entry.
    order = 70
    p = next(dixon.primes_for(np.full((order, order), 2 ** (20 * count))))
    a = np.full((order, order), p**count // 2) - 2 * np.eye(order, dtype=int)
    assert next(dixon.primes_for(a)) == p
    assert (solve(a, a.sum(axis=1) // -2) == Fraction(-1, 2)).all()


def test_unknowns_with_unrelated_denominators():
    order = 70
    assert_solves(np.diag(np.arange(1, order + 1)), np.arange(order) % 3)
    assert_solves(np.triu(random_integers(31, order, order))[::-1], [1] * order)
    assert_solves(6 * random_integers(31, order, order), 4 * random_integers(5, order))


def test_a_denominator_that_cancels_in_every_sum_is_found(monkeypatch):
    weighted_sum = recovery._weighted_sum
    monkeypatch.setattr(recovery, "_weighted_sum", lambda x, p: weighted_sum(x[:, :1], p))
    x = solve(np.diag([2, 9, 35]), [1, 1, 1])
    assert x.tolist() == [Fraction(1, 2), Fraction(1, 9), Fraction(1, 35)]


def test_a_long_solution_that_starts_like_a_short_one_is_not_cut_short():
    a = np.eye(3, dtype=int)
    p = next(dixon.primes_for(a))
    for power in range(1, 40):
        b = [1 + p**power, 2, 3 - p**power]
        assert solve(a, b).tolist() == b


def test_a_short_solution_ends_the_lifting_early(monkeypatch):
    counts, digits = [], lifting.Lifting.digits
    monkeypatch.setattr(lifting.Lifting, "digits", lambda *a: counts.append(a[1]) or digits(*a))
    a, x = random_integers(31, 70, 70), random_integers(4, 70)
    assert (solve(3 * a, a @ x) * 3 == x).all()
    assert max(counts) < 10  # Hadamard's bound asks for 200.


def test_primes_that_divide_the_determinant_are_passed_over(monkeypatch):
    a = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9]], object)
    primes = list(itertools.islice(dixon.primes_for(a), 3))
    tried, invert = [], dixon.invert
    monkeypatch.setattr(dixon, "invert", lambda matrix, p: tried.append(p) or invert(matrix, p))
    a[2, 2] += math.prod(primes)
    assert_solves(a, [1, 0, 0])
    assert_solves(np.diag([primes[0], primes[1], 1]), [1, 1, 1])
    assert set(tried) > set(primes)
    with pytest.raises(np.linalg.LinAlgError, match="column 2 is a combination"):
        solve([[primes[0], 0, 0], [0, 1, 1], [0, 2, 2]], [1, 1, 1])


@pytest.mark.parametrize("column", [40, 69])
def test_a_singular_matrix_raises_even_if_there_are_solutions(column):
    a = random_integers(31, 70, 70)
    a[:, column] = a[:, :column] @ random_integers(2, column)
    with pytest.raises(np.linalg.LinAlgError, match=f"column {column} is a combination"):
        solve(a, a[:, 0])


def test_any_integer_dtype_and_layout():
    a, b = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]]), [1, 0, 0]
    for dtype in (bool, np.int8, np.uint64, ">i4", object):
        view = np.asfortranarray(a[::-1], dtype)[::-1]
        assert solve(view, np.array(b, dtype)).tolist() == by_fractions(a.tolist(), b)
        assert (view == a).all()
    assert solve(np.array([[2**64 - 1]], np.uint64), [1])[0] == Fraction(1, 2**64 - 1)


def test_empty_systems():
    assert solve(np.zeros((0, 0), int), []).shape == (0,)
    assert solve([[2]], np.zeros((1, 0), int)).shape == (1, 0)


@pytest.mark.parametrize(
    ("a", "b", "error", "words"),
    [
        ([[1.0]], [1], TypeError, "a must hold integers"),
        ([[1]], [Fraction(1, 2)], TypeError, "b must hold integers"),
        ([[1, 2]], [1], np.linalg.LinAlgError, "square"),
        ([1], [1], np.linalg.LinAlgError, "square"),
        ([[1]], [1, 2], ValueError, "shape"),
        ([[1]], 1, ValueError, "shape"),
        ([[0]], [0], np.linalg.LinAlgError, "column 0 is zero"),
    ],
)
def test_bad_input(a, b, error, words):
    with pytest.raises(error, match=words):
        solve(a, b)


def test_its_kernels_can_be_tuned():
    before = tw.stats().tunings
    with tw.settings(tune="explore", budget=0.05):
        assert_solves(random_integers(31, 20, 20), random_integers(3, 20))
    assert tw.stats().tunings > before


def test_a_small_system_is_recovered_once(monkeypatch):
    counts = []

    def recover(digits, *rest):
        counts.append(len(digits))
        return recovery.recover(digits, *rest)

    monkeypatch.setattr(dixon, "recover", recover)
    numbers = np.random.default_rng(0).integers(-512, 512, (31, 30))
    assert_solves(numbers[:30], numbers[30])
    assert len(counts) == 1
