import math
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunewright.exact.solving.combinations import combine, limb_count, progression
from tunewright.exact.solving.digits import from_digits, to_digits
from tunewright.exact.solving.euclid import reconstruct
from tunewright.exact.solving.lowest_terms import fractions

P = 16777213
LENGTHS = st.sampled_from([1, 20, 200, 1000, 5000])


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), LENGTHS, LENGTHS, st.sampled_from([0, 1, 3000]))
def test_a_fraction_comes_back_from_its_residue(seed, top, bottom, spare):
    rng = random.Random(seed)
    fraction = Fraction(rng.randint(-(2**top), 2**top), rng.randint(1, 2**bottom))
    n, d = fraction.as_integer_ratio()
    bound = max(1, 2 * abs(n)) << rng.randint(0, spare)
    modulus = (2 * bound << rng.randint(0, spare)) * d + 1
    assert reconstruct(n * pow(d, -1, modulus) % modulus, modulus, bound) == (n, d)


@pytest.mark.parametrize("p", [5, P])
def test_digits_are_balanced_and_add_up(p):
    edges = [sign * (p**k // 2 + by) for k in range(6) for by in (0, 1) for sign in (1, -1)]
    for value in [*edges, 2**63 - 1, -(2**63), 7**300]:
        digits = to_digits(np.array([value], np.int64 if -(2**63) <= value < 2**63 else object), p)
        assert np.abs(digits).max() <= p // 2
        assert from_digits([int(each) for each in digits[:, 0]], p) == value


def test_the_largest_coefficients_and_limbs_sum_exactly_over_several_blocks():
    count, modulus = 2500, 2**512 - 1
    coefficients = np.array([[2**24 - 1], [1 - 2**24], [0]]).repeat(count, axis=1)
    sums = combine(coefficients, progression(-1, 1, count, modulus), limb_count(modulus))
    assert sums == [int(each) * count * (modulus - 1) for each in coefficients[:, 0]]


@pytest.mark.parametrize("count", [0, 5, 101])
def test_every_shared_factor_is_cancelled(count):
    rng, large = random.Random(count), [2**521 - 1, 2**607 - 1, 2**1279 - 1]
    denominator = 2**5 * 9 * math.prod(large)
    for place in range(0, max(count, 1), 10):
        numerators = [rng.randint(-denominator, denominator) for _ in range(count)]
        numerators[place:place] = [0, -large[place % 3] * 4]
        expected = [Fraction(each, denominator) for each in numerators]
        assert fractions(numerators, denominator) == expected
