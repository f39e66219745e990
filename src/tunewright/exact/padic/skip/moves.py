"""Takes the parts' operands out of the matrices, and adds their products into the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.padic.routines import Routine
from tunewright.exact.padic.storage import Modulus, Residues, fresh, limbs_of
from tunewright.language.intrinsics import tiles

Indices = NDArray[np.int64]

_ROWS_AT_ONCE = 8
_STRETCH = 256


class Window(NamedTuple):
    """Some entries of a matrix, which all reach the valuation `floor`. The indices ascend."""

    rows: Indices
    columns: Indices
    floor: int


def cleared(shape: tuple[int, int], modulus: Modulus) -> Residues:
    result = fresh(shape, modulus.dtype)
    _clear(limbs_of(result).reshape(-1))
    return result


def quotients(
    matrix: Residues, windows: Sequence[Window], moduli: Sequence[int], modulus: Modulus
) -> list[Residues]:
    """Each window of a matrix of words over its power of p, and within its own modulus of zero.

    A row is fetched only once, however many windows it is in.
    """
    places = np.full((len(windows), len(matrix)), -1)
    stretches, divisors, ends, first = [], [], [0], 0
    for place, (rows, columns, floor), own in zip(places, windows, moduli, strict=True):
        ends.append(ends[-1] + rows.size * columns.size)
        place[rows] = np.arange(ends[-2], ends[-1], columns.size)
        is_within = own * modulus.p**floor == modulus.value
        stretches.append((first, columns.size, 0 if is_within else own))
        divisors.append((floor, 1) if modulus.p == 2 else (0, pow(modulus.p, -floor, 2**64)))
        first += columns.size
    taken = fresh((ends[-1],), np.result_type(np.int16, np.min_scalar_type(-modulus.value)))
    tables = places, np.array(stretches), np.array(divisors, np.uint64)
    every_column = np.concatenate([each.columns for each in windows])
    _gather_quotients(matrix.view(np.uint64), every_column, *tables, taken)
    return [
        taken[start:end].reshape(each.rows.size, -1)
        for each, start, end in zip(windows, ends, ends[1:], strict=False)
    ]


def add_multiples(found: Residues, window: Window, modulus: Modulus, result: Residues) -> None:
    """Adds words, times the window's power of p, into that window of the result."""
    factors = np.uint64(modulus.p**window.floor), np.uint64(modulus.value)
    words = found.view(np.uint64)
    _scatter_sum(words, window.rows, window.columns, *factors, result.view(np.uint64))


def take_limbs(matrix: Residues, rows: Indices, columns: Indices) -> Residues:
    taken = fresh((len(rows), len(columns)), matrix.dtype)
    _gather(matrix.view(np.uint32), rows, _limbs_at(columns, matrix), taken.view(np.uint32))
    return taken


def put_limbs(found: Residues, rows: Indices, columns: Indices, result: Residues) -> None:
    _scatter(found.view(np.uint32), rows, _limbs_at(columns, found), result.view(np.uint32))


def _limbs_at(columns: Indices, matrix: Residues) -> Indices:
    count = matrix.itemsize // 4
    return (columns[:, None] * count + np.arange(count)).ravel()


@Routine
def _clear(words: Any) -> None:
    for i in tiles(words.size, size=1 << 14):
        words[i] = 0


@Routine
def _gather(matrix: Any, rows: Any, columns: Any, taken: Any) -> None:
    for i in tiles(rows.size, size=_ROWS_AT_ONCE):
        for row in range(i.begin, i.end):
            for j in range(columns.size):
                taken[row, j] = matrix[rows[row], columns[j]]


@Routine
def _scatter(found: Any, rows: Any, columns: Any, result: Any) -> None:
    for i in tiles(rows.size, size=_ROWS_AT_ONCE):
        for row in range(i.begin, i.end):
            for j in range(columns.size):
                result[rows[row], columns[j]] = found[row, j]


@Routine
def _gather_quotients(
    matrix: Any, columns: Any, places: Any, stretches: Any, divisors: Any, taken: Any
) -> None:
    """`places` says where each window's copy of each row starts, or has -1.

    A row of `stretches` is the window's first place in `columns`, its width, and a modulus or 0.
    """
    for i in tiles(matrix.shape[0], size=_ROWS_AT_ONCE):
        for row in range(i.begin, i.end):
            source = matrix[row]
            for n in range(places.shape[0]):
                place, first, width = places[n, row], stretches[n, 0], stretches[n, 1]
                shift, inverse = divisors[n, 0], divisors[n, 1]
                if place < 0:
                    continue
                if width == source.size:
                    for j in tiles(width, size=_STRETCH):
                        taken[j + place] = (source[j] >> shift) * inverse
                else:
                    for k in range(width):
                        taken[place + k] = (source[columns[first + k]] >> shift) * inverse
                if stretches[n, 2]:
                    for j in tiles(width, size=_STRETCH):
                        taken[j + place] = _centred(taken[j + place], stretches[n, 2])


def _centred(x: Any, modulus: Any) -> Any:
    """A rounded quotient leaves up to `x * 2**-51` too much, so int64 takes a second step."""
    reciprocal, divisor = 1 / np.float64(modulus), modulus.astype(x.dtype)
    for _ in range(2 if x.dtype == np.int64 else 1):
        x = x - np.rint(x.astype(np.float64) * reciprocal).astype(x.dtype) * divisor
    return x


def _sum(x: Any, y: Any, modulus: Any) -> Any:
    return np.minimum(x + y, x + y - modulus)


@Routine
def _scatter_sum(
    found: Any, rows: Any, columns: Any, scale: Any, modulus: Any, result: Any
) -> None:
    for i in tiles(rows.size, size=_ROWS_AT_ONCE):
        for row in range(i.begin, i.end):
            source, target = found[row], result[rows[row]]
            if columns.size == target.size:
                for j in tiles(columns.size, size=_STRETCH):
                    target[j] = _sum(target[j], source[j] * scale, modulus)
            else:
                for k in range(columns.size):
                    target[columns[k]] = _sum(target[columns[k]], source[k] * scale, modulus)
