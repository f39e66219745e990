"""Fractions with one long denominator, put in lowest terms without a long gcd for each."""

from __future__ import annotations

import math
import numbers
from fractions import Fraction
from typing import Any, NamedTuple

from tunewright.exact.solving.combinations import (
    LEAST_EXTENT,
    LIMB_BITS,
    combine,
    limb_count,
    progression,
    to_limbs,
)

# Under these sizes of a denominator a gcd is as quick as a product. Over them the table is large.
_SHORT_BITS, _TABLE_BITS = 1500, 2**16
_BATCH = LEAST_EXTENT


class _Coprime(NamedTuple):
    """`Fraction` takes a Rational's word that it is in lowest terms."""

    numerator: int
    denominator: int


numbers.Rational.register(_Coprime)


def fractions(numerators: list[int], denominator: int) -> list[Fraction]:
    # Whatever a numerator shares with the denominator, the product of them all shares too.
    shared = denominator
    if denominator.bit_length() > _SHORT_BITS:
        shared = math.gcd(_product([abs(each) for each in numerators if each], denominator), shared)
    denominators = {1: denominator}
    results = []
    for numerator in numerators:
        common = math.gcd(numerator, shared) if numerator else denominator
        if common not in denominators:
            denominators[common] = denominator // common
        pair: Any = _Coprime(numerator // common if common > 1 else numerator, denominators[common])
        results.append(Fraction(pair))
    return results


def _product(factors: list[int], modulus: int) -> int:
    """Python divides slowly, so batches of products are reduced by a matrix product."""
    factors = [factor % modulus for factor in factors]
    if len(factors) >= 2 * _BATCH and modulus.bit_length() <= _TABLE_BITS:
        width = limb_count(modulus)
        cut = 1 << width * LIMB_BITS
        table = list(progression(cut, 1 << LIMB_BITS, width, modulus))
        while len(factors) > _BATCH // 4:
            count = min(_BATCH, len(factors) // 2)
            products = [factors.pop() * factors.pop() for _ in range(count)]
            highs = combine(to_limbs(products, 2 * width)[:, width:], table, width)
            lows = [product & (cut - 1) for product in products]
            factors += [(high + low) % modulus for high, low in zip(highs, lows, strict=True)]
    product = 1
    for factor in factors:
        product = product * factor % modulus
    return product
