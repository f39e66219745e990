"""The ways to make a modular product of exact products of small numbers. Nothing here runs one.

Each cuts the operands into *planes*, multiplies them plane by plane, and takes a weighted sum of
the results. An inner dimension that is too long for exact sums goes in chunks, reduced in between.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from tunewright.exact.integers import is_prime
from tunewright.exact.modular import bounds
from tunewright.exact.modular.bounds import FLOAT64, INT16, LANES, Bound, Lane
from tunewright.support.obligations import Obligation

MOST_PLANES = 40
_MOST_LIMBS = 3
_SHORTEST_CHUNK = 16
"""A reduction after fewer terms than this is no longer delayed."""
_CHUNKS_FOR_PRIMES = (4096, 1024, 512, 256)
"""Shorter chunks allow larger primes, and so perhaps fewer."""


class Task(NamedTuple):
    """`left` and `right` bound the magnitudes of the operands' centred residues."""

    modulus: int
    depth: int
    left: int
    right: int


@dataclass(frozen=True, eq=False)
class Scheme:
    name: str
    lane: Lane
    chunk: int
    weights: tuple[int, ...]
    """Of each plane's sums in the result."""
    bounds: tuple[Bound, ...]

    @property
    def is_exact(self) -> bool:
        return all(bound.holds for bound in self.bounds)

    @property
    def obligations(self) -> tuple[Obligation, ...]:
        return tuple(
            Obligation(claim, self.name, "required", "proved" if holds else None)
            for claim, holds in self.bounds
        )


@dataclass(frozen=True, eq=False)
class Limbs(Scheme):
    """Karatsuba's identity: n limbs take n(n + 1)/2 products. One limb is the centred residue."""

    count: int
    width: int


@dataclass(frozen=True, eq=False)
class Primes(Scheme):
    """The integer product, by the Chinese remainder theorem."""

    primes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Direct(Scheme):
    """Each limb with each, from the operands as they lie. Thin products cannot repay planes."""

    counts: tuple[int, int]
    widths: tuple[int, int]


@lru_cache(1024)
def schemes_for(task: Task) -> tuple[Scheme, ...]:
    """Also those whose bounds fail. Those that share a name are variants of one strategy."""
    counts = range(1, _MOST_LIMBS + 1)
    chunks = dict.fromkeys(_chunk(task.depth, longest) for longest in _CHUNKS_FOR_PRIMES)
    return (
        *(_limbs(task, lane, count) for lane in LANES for count in counts),
        *(_primes(task, lane, chunk) for lane in LANES for chunk in chunks),
        *(_direct(task, left, right) for left, right in product(counts, counts)),
    )


def _chunk(depth: int, longest: int) -> int:
    """Chunks of about one length share their compiled code."""
    count = -(-depth // max(longest, _SHORTEST_CHUNK))
    return -(-depth // count)


def _longest(lane: Lane, factors: Sequence[tuple[int, int]]) -> int:
    return lane.largest_sum // max(1, *map(math.prod, factors))


def _pairs(count: int) -> list[tuple[int, int]]:
    return [(s, t) for t in range(count) for s in range(t)]


def _plane_magnitudes(largest: int, width: int, count: int) -> list[int]:
    half, limbs = 1 << (width - 1), []
    for _ in range(count - 1):
        limbs.append(min(half, largest))
        largest = (largest + half) >> width
    limbs.append(largest)
    return limbs + [limbs[s] + limbs[t] for s, t in _pairs(count)]


def _limbs(task: Task, lane: Lane, count: int) -> Limbs:
    def factors(width: int) -> list[tuple[int, int]]:
        sides = (_plane_magnitudes(side, width, count) for side in (task.left, task.right))
        return list(zip(*sides, strict=True))

    even = max(task.left, task.right).bit_length() // count
    width = max((max(even, 1), even + 1), key=lambda width: _longest(lane, factors(width)))
    chunk = _chunk(task.depth, _longest(lane, factors(width)))
    powers = [1 << width * place for place in range(count)]
    weights = [power * (2 * power - sum(powers)) for power in powers]
    weights += [powers[s] * powers[t] for s, t in _pairs(count)]
    needed = bounds.sums_fit(lane, chunk, factors(width))
    needed.append(bounds.quotient_is_close(lane, len(weights)))
    name = f"{lane.name}-{count}-limbs" if count > 1 else f"{lane.name}-centred"
    return Limbs(name, lane, chunk, tuple(weights), tuple(needed), count, width)


@lru_cache(4096)
def _prime_below(limit: int) -> int | None:
    """An odd one."""
    return next((n for n in range(limit - 1, 2, -1) if is_prime(n)), None)


def _moduli(lane: Lane, chunk: int) -> Iterator[int]:
    if lane is INT16:
        yield bounds.WRAPPING_MODULUS
    prime: int | None = 2 * min(math.isqrt(lane.largest_sum // chunk), lane.largest_term) + 2
    while prime and (prime := _prime_below(prime)):
        yield prime


def _primes(task: Task, lane: Lane, chunk: int) -> Primes:
    largest = chunk * task.left * task.right
    primes: list[int] = []
    for prime in _moduli(lane, chunk):
        primes.append(prime)
        # The margin is for the rounding in the count of whole multiples of their product.
        if math.prod(primes) > 2 * largest + (largest >> 7) or len(primes) == MOST_PLANES:
            break
    odd = max((prime // 2 for prime in primes if prime != bounds.WRAPPING_MODULUS), default=0)
    needed = (
        *bounds.sums_fit(lane, chunk, [(odd, odd)]),
        *bounds.primes_suffice(lane, primes, largest),
        bounds.quotient_is_close(lane, len(primes), primes),
    )
    whole = math.prod(primes)
    weights = tuple(whole // prime for prime in primes)
    return Primes(f"{lane.name}-primes", lane, chunk, weights, needed, tuple(primes))


def _direct(task: Task, left_count: int, right_count: int) -> Direct:
    counts, sides = (left_count, right_count), (task.left, task.right)
    left, right = (-(-side.bit_length() // n) for side, n in zip(sides, counts, strict=True))
    factors = [
        (
            task.left if left_count == 1 else 1 << left,
            task.right if right_count == 1 else 1 << right,
        )
    ]
    chunk = _chunk(task.depth, _longest(FLOAT64, factors))
    places = product(range(left_count), range(right_count))
    weights = tuple(1 << (s * left + u * right) for s, u in places)
    needed = bounds.sums_fit(FLOAT64, chunk, factors)
    needed.append(bounds.quotient_is_close(FLOAT64, len(weights)))
    return Direct("direct", FLOAT64, chunk, weights, tuple(needed), counts, (left, right))
