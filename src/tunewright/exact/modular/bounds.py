"""The inequalities on which a modular product's exactness rests, decided in exact arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tunewright.ir.dtypes import DType

PIECE_BITS = 21
"""An int64 is three such pieces, each of whose products with a residue of a prime is exact."""
FLOAT_SPLIT = 26
"""A float64 sum is combined as two halves, cut at this bit."""
WRAPPING_MODULUS = 2**16
"""It divides 2**32, so int32 sums may overflow and still be right modulo it."""
SAFE_FLOAT = 2**50
"""Up to here, multiplying by a rounded reciprocal finds the nearest multiple of an odd number."""

_ROUNDING = Fraction(1, 2**52)
"""Twice the relative error of one float64 operation, which also covers errors of errors."""


class Lane(NamedTuple):
    """The numbers that a matrix product is computed in."""

    terms: DType
    sums: DType
    largest_term: int
    largest_sum: int

    @property
    def name(self) -> str:
        return self.terms.name


INT16 = Lane(np.dtype(np.int16), np.dtype(np.int32), 2**15 - 1, 2**31 - 1)
FLOAT32 = Lane(np.dtype(np.float32), np.dtype(np.float32), 2**24, 2**24)
FLOAT64 = Lane(np.dtype(np.float64), np.dtype(np.float64), 2**31 - 1, 2**53)  # Cast from int32.
LANES = (INT16, FLOAT32, FLOAT64)


class Bound(NamedTuple):
    claim: str
    holds: bool


def sums_fit(lane: Lane, depth: int, factors: Sequence[tuple[int, int]]) -> list[Bound]:
    """`factors` has, for each plane, the greatest magnitudes of its left and right terms.

    The bound is on the sum of magnitudes, so it holds for every partial sum, in any order.
    """
    term, (left, right) = max(map(max, factors)), max(factors, key=math.prod)
    return [
        Bound(f"terms fit {lane.terms}: {term} <= {lane.largest_term}", term <= lane.largest_term),
        Bound(
            f"sums are exact in {lane.sums}: {depth} * {left} * {right} <= {lane.largest_sum}",
            depth * left * right <= lane.largest_sum,
        ),
    ]


def primes_suffice(lane: Lane, primes: Sequence[int], largest: int) -> list[Bound]:
    """`largest` is the greatest magnitude of the integer that the residues stand for."""
    whole, pieces = math.prod(primes), 3 * 2**PIECE_BITS * (max(primes) // 2)
    error = (len(primes) + 2) * _ROUNDING * _turns(lane, primes)
    return [
        Bound(f"residues are found exactly: {pieces} <= {SAFE_FLOAT}", pieces <= SAFE_FLOAT),
        Bound(
            f"{len(primes)} coprime moduli fix the sum: {largest} / {whole} + rounding < 1/2",
            math.lcm(*primes) == whole and Fraction(largest, whole) + error < Fraction(1, 2),
        ),
    ]


def quotient_is_close(lane: Lane, planes: int, primes: Sequence[int] = ()) -> Bound:
    """Then the remainder lies within 3/4 of the modulus of zero, and so fits int64."""
    halves, largest = (2, 2**53 >> FLOAT_SPLIT) if lane is FLOAT64 else (1, 2**31)
    total = halves * planes * largest + _turns(lane, primes)
    close = (halves * planes + 3) * _ROUNDING * total <= Fraction(1, 4)
    return Bound(f"the quotient of {planes} weighted sums is estimated to within 1/4", close)


def _turns(lane: Lane, primes: Sequence[int]) -> int:
    """How many times the weighted planes may hold the product of the primes."""
    return sum((lane.largest_sum + 1) // prime + 1 for prime in primes)
