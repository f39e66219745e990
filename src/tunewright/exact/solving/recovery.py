"""From the first p-adic digits of a solution to its numerators and common denominator.

Finding them is guesswork, and one inequality makes the guess certain. Let the numerators be
congruent to d * x modulo m, a power of p. Then a @ numerators - d * b is a multiple of m. If the
sizes of its terms show that it is smaller than m, it is zero.
"""

from __future__ import annotations

import math
import random
from typing import NamedTuple

import numpy as np

from tunewright.exact.solving.combinations import combine, limb_count, progression
from tunewright.exact.solving.digits import (
    Digits,
    Integers,
    digit_count,
    from_digits,
    magnitude_of,
)
from tunewright.exact.solving.euclid import reconstruct

_WEIGHT_LIMIT = 256  # A weight is a byte.
# Too few digits give a fraction this many bits too long, almost always, which ends the attempt.
_SLACK_BITS = 16


class Solution(NamedTuple):
    numerators: list[int]
    denominator: int


class Sizes(NamedTuple):
    """Upper bounds, for a system that is not singular."""

    row_sum: int
    right_side: int
    determinant: int
    probe: int
    """Of the determinant times any weighted sum of unknowns, doubled."""

    @staticmethod
    def of(a: Integers, b: Integers) -> Sizes:
        squares = np.square(a if a.dtype == object else a.astype(np.float64))
        # Hadamard's bound, by rows or by columns. The extra bit outweighs the rounding.
        bits = min(math.fsum(map(math.log2, squares.sum(axis))) for axis in (0, 1)) / 2
        determinant, right_side = 2 << math.ceil(bits), max(1, magnitude_of(b))
        numerator = len(a) * right_side * determinant
        probe = 2 * _WEIGHT_LIMIT * b.size * numerator
        return Sizes(len(a) * magnitude_of(a), right_side, determinant, probe)

    def enough_digits(self, p: int) -> int:
        """With this many, `recover` cannot fail."""
        return digit_count(self.determinant * self.probe << _SLACK_BITS, p)

    def residual(self, numerator: int, denominator: int) -> int:
        return self.row_sum * numerator + denominator * self.right_side


def recover(digits: Digits, p: int, sizes: Sizes) -> Solution | None:
    """`digits` has a column for each unknown. None means that they are too few."""
    whole = p ** len(digits)
    room = max(1, whole >> _SLACK_BITS)
    longest_denominator = min(sizes.determinant, math.isqrt(room))
    longest_numerator = room // longest_denominator

    def missing_factor(probe: int, denominator: int) -> int:
        return reconstruct(probe * denominator % whole, whole, longest_numerator)[1]

    denominator = missing_factor(_weighted_sum(digits, p), 1)
    if denominator > longest_denominator:
        return None

    # Once the denominator is known, about half the digits give the numerators.
    needed = digit_count(sizes.residual(longest_numerator, longest_denominator), p) + 1
    count = min(needed, len(digits))
    modulus = p**count
    place_values = progression(denominator, p, count, modulus)
    numerators = combine(digits[:count].T, place_values, limb_count(modulus))
    while True:
        numerators = _least_residues(numerators, modulus)
        if sizes.residual(max(map(abs, numerators)), denominator) < modulus:
            return Solution(numerators, denominator)
        # A factor of the denominator cancelled in the sum, or else the digits are too few.
        unsolved = digits[:, [abs(each) > longest_numerator for each in numerators]]
        factor = missing_factor(_weighted_sum(unsolved, p), denominator)
        if factor == 1 and unsolved.size:
            factor = missing_factor(_weighted_sum(unsolved[:, :1], p), denominator)
        denominator *= factor
        if factor == 1 or denominator > longest_denominator:
            return None
        numerators = [each * factor for each in numerators]


def _weighted_sum(digits: Digits, p: int) -> int:
    """Its denominator is likely to be the common one. The first weight is 1."""
    noise = random.Random(len(digits)).randbytes(digits.shape[1])
    weights = np.frombuffer(b"\1" + noise, np.uint8)[:-1]
    sums = np.einsum("ku,u->k", digits, weights, dtype=np.int64, casting="unsafe")
    return from_digits(sums.tolist(), p)


def _least_residues(values: list[int], modulus: int) -> list[int]:
    half = modulus // 2
    return [(value + half) % modulus - half for value in values]
