"""Many sums of the same long integers, with short coefficients, as one matrix product.

With the right integers that is a change of base, or a reduction, or a product with a constant.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.language.intrinsics import grid, tiles
from tunewright.language.kernel import kernel

Limbs = NDArray[np.uint16]  # A row for each integer, lowest limb first.

LIMB_BITS = 16
# This many products of a limb and a coefficient under 2**24 have an exact sum in float64.
_BLOCK = 1024
_CARRY_LIMBS = 4
LEAST_EXTENT = 32
"""Smaller matrices are padded, so that they share one compilation."""


def limb_count(value: int) -> int:
    return max(LEAST_EXTENT, -(-value.bit_length() // LIMB_BITS))


def to_limbs(values: Iterable[int], width: int) -> Limbs:
    """The values are not negative."""
    data = bytearray().join(value.to_bytes(2 * width, "little") for value in values)
    return np.frombuffer(data, np.uint16).reshape(-1, width)


def progression(first: int, ratio: int, count: int, modulus: int) -> Iterator[Limbs]:
    """`first * ratio**k % modulus` for at least `count` k, in equal blocks to bound the memory."""
    terms = itertools.accumulate(
        itertools.repeat(ratio), lambda term, by: term * by % modulus, initial=first % modulus
    )
    blocks = -(-count // _BLOCK)
    for _ in range(blocks):
        length = max(LEAST_EXTENT, -(-count // blocks))
        yield to_limbs(itertools.islice(terms, length), limb_count(modulus))


def combine(coefficients: NDArray[Any], integers: Iterable[Limbs], width: int) -> list[int]:
    """For each row of `coefficients`, the sum of its entries times `integers` of that width."""
    count = len(coefficients)
    limbs = np.zeros((max(count, LEAST_EXTENT), width + _CARRY_LIMBS), np.uint16)
    sums = np.zeros(limbs.shape, np.int64)
    for block in integers:
        given, coefficients = coefficients[:, : len(block)], coefficients[:, len(block) :]
        padded = np.zeros((len(limbs), len(block)))
        padded[:count, : given.shape[1]] = given
        _accumulate(padded, block, sums, limbs)
    return [int.from_bytes(row.tobytes(), "little", signed=True) for row in limbs[:count]]


@kernel
def _accumulate(coefficients: Any, integers: Any, sums: Any, limbs: Any) -> None:
    """Adds to `limbs`, whose rows are in two's complement. `sums` is scratch."""
    for i, j in tiles((coefficients.shape[0], integers.shape[1])):
        sums[i, j] = coefficients[i, :] @ integers[:, j].astype(np.float64)
    for row in grid(sums.shape[0]):
        carry = np.int64(0)
        for place in range(sums.shape[1]):
            carry += sums[row, place] + limbs[row, place]
            limbs[row, place] = carry
            carry >>= LIMB_BITS
