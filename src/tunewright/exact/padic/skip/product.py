"""Plans a product as dense products of gathered boxes, and runs that plan."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.modular import product
from tunewright.exact.padic.pointwise.chains import Elements
from tunewright.exact.padic.routines import Routine
from tunewright.exact.padic.skip.certificate import SkipCertificate
from tunewright.exact.padic.skip.costs import box_cost, prices
from tunewright.exact.padic.skip.cover import cover
from tunewright.exact.padic.skip.grouping import Grouping, group
from tunewright.exact.padic.storage import (
    Counts,
    Modulus,
    Residues,
    Stored,
    fresh,
    limbs_of,
    read_only,
)
from tunewright.exact.padic.wide_product import wide_product
from tunewright.language.intrinsics import tiles
from tunewright.support.errors import InternalError

Indices = NDArray[np.int64]


class Part(NamedTuple):
    """One dense product, of the entries with these indices."""

    rows: Indices
    inner: Indices
    columns: Indices
    floors: tuple[int, int]
    """Valuations that all its entries of each operand reach."""
    is_first: bool
    """Whether no earlier part adds to its elements of the result."""


class SkipPlan(NamedTuple):
    parts: tuple[Part, ...]
    certificate: SkipCertificate
    cost: float
    """Its estimated time, as a share of the dense product's."""


def plan_skip(of_a: Counts, of_b: Counts, modulus: Modulus) -> SkipPlan:
    """Takes the operands' valuations."""
    shape = (*of_a.shape, of_b.shape[1])
    grouping = group(of_a, of_b, modulus.precision) if all(shape) else _no_groups(shape)
    labels, left, right = grouping
    boxes, cost = cover(grouping, modulus)
    skipped = np.ones((*left.shape, right.shape[1]), bool)
    parts = []
    for rows, inner, columns, floors in boxes:
        face = rows[:, None] & columns
        is_first = bool(skipped.all(axis=1)[face].all())
        skipped &= ~(face[:, None] & inner[:, None])
        i, k, j = (
            np.flatnonzero(m[of]) for m, of in zip((rows, inner, columns), labels, strict=True)
        )
        parts.append(Part(i, k, j, floors, is_first))
    of_i, of_k, of_j = grouping.sizes
    groups = read_only(labels[0]), read_only(labels[1]), read_only(labels[2])
    tables = read_only(left), read_only(right), read_only(skipped)
    certificate = SkipCertificate(*modulus, *groups, *tables, int(skipped @ of_j @ of_k @ of_i))
    if (skipped & (certificate.bounds < modulus.precision)).any():
        raise InternalError("the valuation skip's plan leaves out terms that may not be zero")
    return SkipPlan(tuple(parts), certificate, cost / box_cost(prices(modulus)[0], *shape))


def skip_product(a: Residues, b: Residues, modulus: Modulus, plan: SkipPlan) -> Residues:
    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    result = fresh((len(a), b.shape[1]), modulus.dtype)
    _clear(limbs_of(result).reshape(-1))
    for part in plan.parts:
        (_add_wide if modulus.is_wide else _add_words)(a, b, modulus, part, result)
    return result


def _no_groups(shape: tuple[int, ...]) -> Grouping:
    rows, inner, columns = (np.zeros(extent, np.int32) for extent in shape)
    counts = [min(extent, 1) for extent in shape]
    return Grouping(
        (rows, inner, columns), np.zeros(counts[:2], np.int32), np.zeros(counts[1:], np.int32)
    )


def _add_words(a: Residues, b: Residues, modulus: Modulus, part: Part, result: Residues) -> None:
    """The powers of p that all entries share come out, which leaves a smaller modulus."""
    p, (of_a, of_b) = modulus.p, part.floors
    left = _divided(a, part.rows, part.inner, p, of_a)
    right = _divided(b, part.inner, part.columns, p, of_b)
    scale = p ** (of_a + of_b)
    found = product(left, right, modulus.value // scale)
    factors = np.uint64(scale), np.uint64(modulus.value)
    _scatter_sum(found.view(np.uint64), part.rows, part.columns, *factors, result.view(np.uint64))


def _divided(matrix: Residues, rows: Indices, columns: Indices, p: int, digits: int) -> Residues:
    shift, inverse = (digits, 1) if p == 2 else (0, pow(p, -digits, 2**64))
    taken = fresh((len(rows), len(columns)), np.uint64)
    _gather_quotients(
        matrix.view(np.uint64), rows, columns, np.uint64(shift), np.uint64(inverse), taken
    )
    return taken.view(np.int64)


def _add_wide(a: Residues, b: Residues, modulus: Modulus, part: Part, result: Residues) -> None:
    left, right = _taken(a, part.rows, part.inner), _taken(b, part.inner, part.columns)
    found = wide_product(left, right, modulus, part.floors)
    if not part.is_first:
        old = Elements.of(modulus, Stored(_taken(result, part.rows, part.columns)))
        found = old.combined("add", Elements.of(modulus, Stored(found))).stored().residues
    _scatter(
        found.view(np.uint32), part.rows, _limbs_at(part.columns, found), result.view(np.uint32)
    )


def _taken(matrix: Residues, rows: Indices, columns: Indices) -> Residues:
    taken = fresh((len(rows), len(columns)), matrix.dtype)
    _gather(matrix.view(np.uint32), rows, _limbs_at(columns, matrix), taken.view(np.uint32))
    return taken


def _limbs_at(columns: Indices, matrix: Residues) -> Indices:
    count = matrix.itemsize // 4
    return (columns[:, None] * count + np.arange(count)).ravel()


@Routine
def _clear(words: Any) -> None:
    for i in tiles(words.size, size=1 << 14):
        words[i] = 0


@Routine
def _gather(matrix: Any, rows: Any, columns: Any, taken: Any) -> None:
    for i in tiles(rows.size, size=8):
        for row in range(i.begin, i.end):
            for j in range(columns.size):
                taken[row, j] = matrix[rows[row], columns[j]]


@Routine
def _scatter(found: Any, rows: Any, columns: Any, result: Any) -> None:
    for i in tiles(rows.size, size=8):
        for row in range(i.begin, i.end):
            for j in range(columns.size):
                result[rows[row], columns[j]] = found[row, j]


@Routine
def _gather_quotients(
    matrix: Any, rows: Any, columns: Any, shift: Any, inverse: Any, taken: Any
) -> None:
    for i in tiles(rows.size, size=8):
        for row in range(i.begin, i.end):
            source = matrix[rows[row]]
            for j in range(columns.size):
                taken[row, j] = (source[columns[j]] >> shift) * inverse


@Routine
def _scatter_sum(
    found: Any, rows: Any, columns: Any, scale: Any, modulus: Any, result: Any
) -> None:
    for i in tiles(rows.size, size=8):
        for row in range(i.begin, i.end):
            target = result[rows[row]]
            for j in range(columns.size):
                total = target[columns[j]] + found[row, j] * scale
                target[columns[j]] = min(total, total - modulus)
