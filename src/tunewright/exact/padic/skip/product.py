"""Plans a product as dense products of gathered boxes, and runs that plan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tunewright.exact.modular import product
from tunewright.exact.padic.pointwise.chains import Elements
from tunewright.exact.padic.skip.certificate import SkipCertificate
from tunewright.exact.padic.skip.costs import box_cost, prices
from tunewright.exact.padic.skip.cover import cover
from tunewright.exact.padic.skip.grouping import Grouping, group
from tunewright.exact.padic.skip.moves import (
    Indices,
    Window,
    add_multiples,
    cleared,
    put_limbs,
    quotients,
    take_limbs,
)
from tunewright.exact.padic.storage import Counts, Modulus, Residues, Stored, read_only
from tunewright.exact.padic.wide_product import wide_product
from tunewright.support.errors import InternalError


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
    parts, is_touched = [], np.zeros((len(left), right.shape[1]), bool)
    for rows, inner, columns, floors in boxes:
        face = rows[:, None] & columns
        is_first = not (is_touched & face).any()
        is_touched |= face
        skipped[rows] &= ~(inner[:, None] & columns)
        i, k, j = (
            np.flatnonzero(m[of]) for m, of in zip((rows, inner, columns), labels, strict=True)
        )
        parts.append(Part(i, k, j, floors, is_first))
    terms = math.prod(shape) - sum(x.rows.size * x.inner.size * x.columns.size for x in parts)
    groups = read_only(labels[0]), read_only(labels[1]), read_only(labels[2])
    tables = read_only(left), read_only(right), read_only(skipped)
    certificate = SkipCertificate(*modulus, *groups, *tables, terms)
    if (skipped & (certificate.bounds < modulus.precision)).any():
        raise InternalError("the valuation skip's plan leaves out terms that may not be zero")
    return SkipPlan(
        tuple(parts), certificate, cost / box_cost(prices(modulus, gathers=False)[0], *shape)
    )


def skip_product(a: Residues, b: Residues, modulus: Modulus, plan: SkipPlan) -> Residues:
    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    if modulus.is_wide or not plan.parts:
        result = cleared((len(a), b.shape[1]), modulus)
        for part in plan.parts:
            _add_wide(a, b, modulus, part, result)
        return result
    return _sum_of_words(a, b, modulus, plan.parts)


def _no_groups(shape: tuple[int, ...]) -> Grouping:
    rows, inner, columns = (np.zeros(extent, np.int32) for extent in shape)
    counts = [min(extent, 1) for extent in shape]
    return Grouping(
        (rows, inner, columns), np.zeros(counts[:2], np.int32), np.zeros(counts[1:], np.int32)
    )


def _sum_of_words(a: Residues, b: Residues, modulus: Modulus, parts: Sequence[Part]) -> Residues:
    """The powers of p that all entries of a part share come out, which leaves a smaller modulus."""
    moduli = [modulus.value // modulus.p ** sum(part.floors) for part in parts]
    lefts = quotients(a, [Window(x.rows, x.inner, x.floors[0]) for x in parts], moduli, modulus)
    rights = quotients(b, [Window(x.inner, x.columns, x.floors[1]) for x in parts], moduli, modulus)
    shape, result = (len(a), b.shape[1]), None
    for part, left, right, own in zip(parts, lefts, rights, moduli, strict=True):
        window = Window(part.rows, part.columns, sum(part.floors))
        found = product(left, right, own)
        if result is None and found.shape == shape and not window.floor:
            result = found
        else:
            result = cleared(shape, modulus) if result is None else result
            add_multiples(found, window, modulus, result)
    assert result is not None
    return result


def _add_wide(a: Residues, b: Residues, modulus: Modulus, part: Part, result: Residues) -> None:
    left, right = take_limbs(a, part.rows, part.inner), take_limbs(b, part.inner, part.columns)
    found = wide_product(left, right, modulus, part.floors)
    if not part.is_first:
        old = Elements.of(modulus, Stored(take_limbs(result, part.rows, part.columns)))
        found = old.combined("add", Elements.of(modulus, Stored(found))).stored().residues
    put_limbs(found, part.rows, part.columns, result)
