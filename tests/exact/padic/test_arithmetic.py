"""Pointwise arithmetic against Python's integers and Fractions, through both kernels."""

import itertools
import operator
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tunewright as tw
from tunewright.exact import Padic

# Around each width at which the arithmetic changes: 16, 31, 32, 63, 64 and 96 bits.
WORD_RINGS = [(2, 1), (2, 31), (2, 63), (5, 4), (65521, 1), (257, 2), (7, 11), (2**31 - 1, 1)]
WORD_RINGS += [(3, 20), (5, 27), (2**63 - 25, 1)]
WIDE_RINGS = [(2, 64), (2, 96), (3, 40), (2**64 - 59, 1), (5, 55), (2**89 - 1, 2), (3, 200)]
RINGS = [Padic(*each) for each in WORD_RINGS + WIDE_RINGS]
LARGE = 4096  # From here on, a chain over words gets a kernel of its own.


def valuation(number, p, most):
    return next((n for n in range(most) if number % p ** (n + 1)), most)


def edges(ring):
    m, p = ring.modulus, ring.p
    near = [0, m // 2, m // p, p, 2**16, 2**31, 2**32, 2**63, 2**64, int(m**0.5)]
    return sorted({(each + step) % m for each in near for step in (-2, -1, 0, 1)})


def integers(ring):
    m = ring.modulus
    powers = st.integers(0, ring.precision).map(lambda n: ring.p**n)
    plain = st.sampled_from(edges(ring)) | st.integers(-3 * m, 3 * m)
    return plain | st.builds(operator.mul, plain, powers)


@pytest.mark.parametrize("ring", RINGS, ids=repr)
def test_worst_case_and_random_residues(ring):
    m, draw = ring.modulus, random.Random(0)
    pairs = list(itertools.product(edges(ring), repeat=2))
    while len(pairs) < LARGE:
        pairs.append((draw.randrange(m) * ring.p ** draw.randrange(4), draw.randrange(m)))
    x, y = np.array(pairs, object).T
    for count in LARGE, LARGE - 1:
        a, b = ring.array(x[:count]), ring.array(y[:count])
        assert ((a * b - a) + b).residues.tolist() == ((x * y - x + y) % m)[:count].tolist()
        assert a.valuation()[::7].tolist() == [
            valuation(each, ring.p, ring.precision) for each in x[:count:7]
        ]


@settings(max_examples=150, deadline=None)
@given(st.data())
def test_ring_operations(data):
    ring = data.draw(st.sampled_from(RINGS))
    x, y, exponent = data.draw(st.tuples(integers(ring), integers(ring), st.integers(0, 200)))
    a, b, m = ring.array(x), ring.array(y), ring.modulus
    for op in operator.add, operator.sub, operator.mul:
        assert int(op(a, b)) == int(op(x, b)) == int(op(a, y)) == op(x, y) % m
    assert (int(-a), int(a**exponent)) == (-x % m, pow(x, exponent, m))
    assert (a == b, a != b) == ((x - y) % m == 0, (x - y) % m != 0)
    assert a.digits().tolist() == [x % m // ring.p**n % ring.p for n in range(ring.precision)]
    order = valuation(x, ring.p, ring.precision)
    assert (a.valuation(), a.norm()) == (order, float(Fraction(x % m != 0, ring.p**order)))


@settings(max_examples=100, deadline=None)
@given(st.sampled_from(RINGS), st.fractions(), st.fractions())
def test_fractions(ring, x, y):
    if x.denominator * y.denominator % ring.p == 0:
        with pytest.raises(ValueError, match="divides its denominator"):
            ring.array([x, y])
        return
    a, b = ring.array([x, y])
    assert (int(a) * x.denominator - x.numerator) % ring.modulus == 0
    assert a * b - y == x * y - y
    if y.numerator % ring.p:
        assert (a / b == x / y, b**-2 == y**-2, x / b == x / y) == (True, True, True)


@settings(max_examples=200, deadline=None)
@given(st.data())
def test_every_digit_that_is_claimed_is_right_whatever_the_unknown_ones_are(data):
    ring = data.draw(st.sampled_from(RINGS))
    p, full = ring.p, ring.precision
    known = st.just(full) | st.integers(0, full)
    # The integers go on beyond the digits that the ring is told of.
    given = data.draw(st.lists(st.tuples(integers(ring), known), min_size=2, max_size=3))
    values = [(Fraction(x), ring.array(x, precision=digits)) for x, digits in given]
    ops = [operator.add, operator.sub, operator.mul, operator.truediv]
    for op in data.draw(st.lists(st.sampled_from(ops), min_size=1, max_size=5)):
        (x, a), (y, b) = (values[data.draw(st.integers(0, len(values) - 1))] for _ in "ab")
        if op is operator.truediv and (not b or a.valuation() < b.valuation()):
            with pytest.raises(ValueError if b else ZeroDivisionError):
                a / b
        else:
            values.append((op(x, y), op(a, b)))
    for exact, found in reversed(values):
        power = p ** int(found.precision)
        assert int(found) == exact.numerator * pow(exact.denominator, -1, power) % power


@pytest.mark.parametrize("copies", [1, 64], ids=["limbs", "words"])
@pytest.mark.parametrize("op", [operator.sub, operator.mul, operator.truediv])
def test_precision_is_all_that_can_be_known(op, copies):
    """For each pair of inexact operands, it is what all their completions agree on."""
    ring, cases, expected = Padic(3, 3), [], []
    inexact = [(x, digits) for digits in range(4) for x in range(3**digits)]
    for (x, of_x), (y, of_y) in itertools.product(inexact, repeat=2):
        if op is operator.truediv and (y == 0 or valuation(x, 3, of_x) < valuation(y, 3, 3)):
            continue
        steps = itertools.product(range(2), repeat=2)
        exact = [op(Fraction(x + s * 3**of_x), y + t * 3**of_y) for s, t in steps]
        digits = min(valuation((each - exact[0]).numerator, 3, 3) for each in exact)
        cases.append((x, of_x, y, of_y))
        expected.append([int(ring.array(exact[0])) % 3**digits, digits])
    x, of_x, y, of_y = np.array(cases * copies).T
    found = op(ring.array(x, precision=of_x), ring.array(y, precision=of_y))
    assert np.stack([found.residues, found.precision], axis=1).tolist() == expected * copies


@pytest.mark.parametrize("ring", [Padic(2, 20), Padic(7, 11), Padic(5, 27), Padic(5, 40)], ids=repr)
def test_large_quotients(ring):
    draw, p = random.Random(1), ring.p
    shifts = np.arange(LARGE) % ring.precision
    units = np.array([draw.randrange(ring.modulus) * p + 1 for _ in shifts], object)
    quotients, powers = units[::-1], p ** shifts.astype(object)
    found = ring.array(quotients * units * powers) / ring.array(units * powers)
    assert (found.precision == ring.precision - shifts).all()
    assert (found.residues == quotients % (ring.modulus // powers)).all()


@pytest.mark.parametrize("ring", [Padic(5, 4), Padic(5, 27), Padic(5, 60)], ids=repr)
@pytest.mark.parametrize("shape", [(3, 5), (70, 90)])
def test_a_chain_is_one_launch(ring, shape):
    x, y, z = np.random.default_rng(0).integers(-(2**63), 2**63, (3, *shape)).astype(object)
    a, b, row, column = ring.array(x), ring.array(y.T).T, ring.array(z[0]), ring.array(z[:, :1])
    before = tw.stats().launches
    shared = a * b + row
    chain = (shared * shared - column * a) / 3 + 7 - b**3
    assert tw.stats().launches == before
    found = chain.residues
    assert tw.stats().launches == before + 1
    third = pow(3, -1, ring.modulus)
    expected = ((x * y + z[0]) ** 2 - z[:, :1] * x) * third + 7 - y**3
    assert (found == expected % ring.modulus).all()
    assert (chain.residues == found).all()
    assert tw.stats().launches == before + 1


def test_a_long_loop_of_updates_is_cut_into_chains():
    ring = Padic(7, 30)
    total, expected, before = ring.array([1, 2]), np.array([1, 2], object), tw.stats().launches
    for step in range(1500):
        total, expected = total * total + step, (expected * expected + step) % ring.modulus
    assert total.residues.tolist() == expected.tolist()
    assert tw.stats().launches - before < 100
