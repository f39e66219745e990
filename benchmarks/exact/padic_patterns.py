"""Square operands whose valuations make about nine terms in ten vanish, in several ways."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floors = tuple[NDArray[Any], NDArray[Any]]
"""The least valuation of each entry of the two operands. They may need broadcasting."""

_BLOCKS = 16


def _two_levels(count: int, low_share: float, high: int) -> NDArray[Any]:
    return np.where(np.arange(count) < round(low_share * count), 0, high)


def _scattered(n: int, low_share: float, high: int, random: np.random.Generator) -> NDArray[Any]:
    blocks = random.permutation(_two_levels(_BLOCKS**2, low_share, high)).reshape(_BLOCKS, -1)
    block_of = np.arange(n) * _BLOCKS // n
    return np.asarray(blocks[np.ix_(block_of, block_of)])


def _steepened(left: NDArray[Any], right: NDArray[Any], precision: int) -> Floors:
    """Rounds a smooth profile, scaled by the factor that comes nearest to nine terms in ten."""
    i, k, j = np.random.default_rng(0).integers(0, len(left), (3, 20_000))
    scales = np.geomspace(0.2, 20, 200)[:, None] * precision
    sums = np.rint(scales * left[i, k]) + np.rint(scales * right[k, j])
    scale = scales[np.abs((sums >= precision).mean(axis=1) - 0.9).argmin()]
    return np.rint(scale * left).astype(int), np.rint(scale * right).astype(int)


def _rows(n: int, precision: int, _: np.random.Generator) -> Floors:
    return _two_levels(n, 0.1, precision - 1)[:, None], np.ones((1, 1), int)


def _rows_and_columns(n: int, precision: int, _: np.random.Generator) -> Floors:
    levels = _two_levels(n, 0.05, -(-precision // 2))
    return levels[:, None], levels[None]


def _inner(n: int, precision: int, _: np.random.Generator) -> Floors:
    levels = _two_levels(n, 0.1, -(-precision // 2))
    return levels[None], levels[:, None]


def _blocks(n: int, precision: int, random: np.random.Generator) -> Floors:
    half = -(-precision // 2)
    return _scattered(n, 0.05, half, random), _scattered(n, 0.05, half, random)


def _graded(n: int, precision: int, _: np.random.Generator) -> Floors:
    ramp = np.add.outer(np.arange(n), np.arange(n)) / (2 * n)
    return _steepened(ramp, ramp, precision)


def _banded(n: int, precision: int, _: np.random.Generator) -> Floors:
    distance = np.abs(np.subtract.outer(np.arange(n), np.arange(n))) / n
    return _steepened(distance, distance, precision)


def _uniform(*_: Any) -> Floors:
    return np.zeros((1, 1), int), np.zeros((1, 1), int)


PATTERNS: dict[str, Callable[[int, int, np.random.Generator], Floors]] = {
    "rows": _rows,
    "rows and columns": _rows_and_columns,
    "inner index": _inner,
    "blocks": _blocks,
    "graded": _graded,
    "banded": _banded,
    "uniform": _uniform,
}


def operands(ring: Any, pattern: str, n: int, *, shuffled: bool, seed: int = 0) -> tuple[Any, Any]:
    """Uniform residues times the pattern's powers of p. Shuffling covers all three indices."""
    random = np.random.default_rng(seed)
    floors = PATTERNS[pattern](n, ring.precision, random)
    i, k, j = (random.permutation(n) if shuffled else np.arange(n) for _ in range(3))
    powers = ring.array([ring.p**digits for digits in range(ring.precision + 1)])
    found = []
    for floor, order in zip(floors, (np.ix_(i, k), np.ix_(k, j)), strict=True):
        digits = np.broadcast_to(np.minimum(floor, ring.precision), (n, n))[order]
        found.append((_random(ring, n, random) * powers[digits]).reshape(n, n))
    return found[0], found[1]


def _random(ring: Any, n: int, random: np.random.Generator) -> Any:
    """Picks from a pool, since making a million of Python's integers takes a second."""
    size = ring.modulus.bit_length() // 8 + 8
    pool = ring.array([int.from_bytes(random.bytes(size)) for _ in range(4096)])
    return pool[random.integers(0, pool.size, (n, n))]
