"""The kernels of modular products. The modulus and all that follows from it are run-time values.

Floats here either hold integers whose every partial sum is exact, or estimate a quotient with room
to spare. So the results do not depend on how the compiler groups sums or fuses multiply-adds.
A modulus is passed as its bits in an int64, where 2**63 looks negative.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import tunewright as tw
from tunewright.exact.modular.bounds import FLOAT_SPLIT, PIECE_BITS


@tw.kernel
def find_range(a: Any, extremes: Any) -> None:
    for i, j in tw.tiles(a.shape):
        tw.atomic_min(extremes, 0, a[i, j].min())
        tw.atomic_max(extremes, 1, a[i, j].max())


@tw.kernel
def reduce_values(a: Any, out: Any, modulus: int) -> None:
    for i, j in tw.tiles(a.shape):
        negative = a[i, j] < 0
        rest = np.where(negative, ~a[i, j], a[i, j]).astype(np.uint64) % np.uint64(modulus)
        out[i, j] = np.where(negative, modulus + ~rest.astype(np.int64), rest.astype(np.int64))


def _centred(values: Any, modulus: int) -> Any:
    """From (-modulus, modulus) to [-modulus // 2, modulus // 2]."""
    x, half = values.astype(np.int64), (np.uint64(modulus) >> np.uint64(1)).astype(np.int64)
    return np.where(x > half, x - modulus, np.where(x < -half, x + modulus, x))


def _narrowed(values: Any, dtype: Any) -> Any:
    """Every processor converts int32 to floats in vectors."""
    return values.astype(np.int32).astype(dtype)


@tw.kernel
def split_into_limbs(a: Any, planes: Any, modulus: int, width: int, count: tw.Const) -> None:
    """The planes are each signed limb, and then the sum of each two."""
    rows, half = a.shape[0], 1 << (width - 1)
    for i, j in tw.tiles(a.shape):
        rest = _centred(a[i, j], modulus)
        limbs: tuple[Any, ...] = ()
        for _ in range(count - 1):
            limb = ((rest + half) & (2 * half - 1)) - half
            limbs, rest = (*limbs, limb), (rest + half) >> width
        limbs = (*limbs, rest)
        sums = [limbs[s] + limbs[t] for t in range(count) for s in range(t)]
        for place, plane in enumerate((*limbs, *sums)):
            planes[i + place * rows, j] = _narrowed(plane, planes.dtype)


@tw.kernel
def split_by_primes(a: Any, planes: Any, modulus: int, table: Any, count: int) -> None:
    """A row of the table is a prime, its reciprocal, and the weight of each piece modulo it."""
    rows, mask = a.shape[0], (1 << PIECE_BITS) - 1
    for i, j in tw.tiles(a.shape):
        x = _centred(a[i, j], modulus)
        low = _narrowed(x & mask, np.float64)
        middle = _narrowed((x >> PIECE_BITS) & mask, np.float64)
        high = _narrowed(x >> 2 * PIECE_BITS, np.float64)
        for t in range(count):
            value = low * table[t, 2] + middle * table[t, 3] + high * table[t, 4]
            rest = value - np.rint(value * table[t, 1]) * table[t, 0]
            planes[i + t * rows, j] = (
                rest if planes.dtype.kind == "f" else _narrowed(rest, planes.dtype)
            )


@tw.kernel
def multiply_planes(a: Any, b: Any, sums: Any, count: int, rows: int) -> None:
    """`count` products, whose matrices lie one below the other."""
    depth = a.shape[1]
    for t, i, j in tw.tiles((count, rows, sums.shape[1]), size=(1, None, None)):
        total = tw.zeros((i, j), sums.dtype)
        for k in tw.tiles(depth):
            left, right = a[i + t.begin * rows, k], b[k + t.begin * depth, j]
            total += left.astype(sums.dtype) @ right.astype(sums.dtype)
        sums[i + t.begin * rows, j] = total


def _lifted(x: Any, modulus: int) -> Any:
    """From [-modulus, modulus) to [0, modulus)."""
    return np.where(x < 0, x + modulus, x)


def _added(x: Any, y: Any, modulus: int) -> Any:
    return _lifted(x - modulus + y, modulus)


@tw.kernel
def combine_planes(
    sums: Any, out: Any, modulus: int, weights: Any, ratios: Any, count: int, adds: bool
) -> None:
    """The weighted sum of the planes, less the nearest multiple of the product of their primes.

    Row t of `weights` is for the low and the high half of plane t, and row `count` is for that
    product. `ratios` has the same over the modulus, and then the reciprocal of the plane's prime.
    The sum's low 64 bits and an estimate of its quotient together give its remainder.
    """
    size = len(out)
    for i in tw.tiles(size):
        wrapped = tw.zeros(i, np.int64)
        quotient, turns = tw.zeros(i), tw.zeros(i)
        for t in range(count):
            low = sums[i + t * size]
            turns += low.astype(np.float64) * ratios[t, 2]
            if sums.dtype == np.float64:
                high = np.rint(low * 2.0**-FLOAT_SPLIT)
                low = low - high * 2.0**FLOAT_SPLIT
                wrapped += _narrowed(high, np.int64) * weights[t, 1]
                quotient += high * ratios[t, 1]
            wrapped += _narrowed(low, np.int64) * weights[t, 0]
            quotient += low.astype(np.float64) * ratios[t, 0]
        turns = np.rint(turns)
        wrapped -= turns.astype(np.int64) * weights[count, 0]
        quotient = np.rint(quotient - turns * ratios[count, 0])
        result = _lifted(wrapped - quotient.astype(np.int64) * modulus, modulus)
        out[i] = _added(result, np.where(adds, out[i], 0), modulus)


@tw.kernel
def combine_residues(sums: Any, out: Any, modulus: int, adds: bool) -> None:
    """For one plane, whose sums and modulus are small enough for float64."""
    divisor = np.float64(modulus)
    for i in tw.tiles(len(out)):
        value = sums[i].astype(np.float64)
        rest = _narrowed(value - np.rint(value * (1 / divisor)) * divisor, np.int64)
        out[i] = _added(_lifted(rest, modulus), np.where(adds, out[i], 0), modulus)


def _stacked_limbs(x: Any, width: int, count: int) -> Any:
    """Along a new first axis. All but the last are unsigned."""
    places = np.arange(count)[:, None, None]
    masks = np.where(places < count - 1, (1 << width) - 1, -1)
    return _narrowed((x[None] >> places * width) & masks, np.float64)


@tw.kernel
def multiply_directly(
    a: Any,
    b: Any,
    sums: Any,
    modulus: int,
    count: int,
    rows: int,
    left_width: int,
    right_width: int,
    left_limbs: tw.Const,
    right_limbs: tw.Const,
) -> None:
    """A plane for each limb of `a` with each limb of `b`, which are cut as they are read."""
    depth = a.shape[1]
    for t, i, j in tw.tiles((count, rows, sums.shape[1]), size=(1, None, None)):
        total = tw.zeros((left_limbs, right_limbs, i, j))
        for k in tw.tiles(depth):
            left = _centred(a[i + t.begin * rows, k], modulus)
            right = _centred(b[k + t.begin * depth, j], modulus)
            x = _stacked_limbs(left, left_width, left_limbs)
            y = _stacked_limbs(right, right_width, right_limbs)
            total += x[:, None] @ y[None]
        for s in range(left_limbs):
            for u in range(right_limbs):
                sums[i + ((s * right_limbs + u) * count + t.begin) * rows, j] = total[s, u]


def _limbs(x: Any, width: int, count: int) -> list[Any]:
    """Those of `_stacked_limbs`, each a tile of its own."""
    lower = [(x >> place * width) & ((1 << width) - 1) for place in range(count - 1)]
    return [_narrowed(limb, np.float64) for limb in (*lower, x >> (count - 1) * width)]


@tw.kernel
def multiply_by_vector(
    a: Any,
    b: Any,
    sums: Any,
    modulus: int,
    left_width: int,
    right_width: int,
    left_limbs: tw.Const,
    right_limbs: tw.Const,
) -> None:
    """As `multiply_directly`, for one column. With no axis of limbs, the lanes lie along a row."""
    rows = a.shape[0]
    for i in tw.tiles(rows):
        left = _limbs(_centred(a[i, :], modulus), left_width, left_limbs)
        right = _limbs(_centred(b[:], modulus), right_width, right_limbs)
        totals = [(x * y).sum(axis=1) for x in left for y in right]
        for place, total in enumerate(totals):
            sums[i + place * rows] = total


@tw.kernel
def add_residues(x: Any, y: Any, out: Any, modulus: int, subtracts: bool) -> None:
    for i, j in tw.tiles(out.shape):
        out[i, j] = _added(x[i, j], np.where(subtracts, modulus - y[i, j], y[i, j]), modulus)
