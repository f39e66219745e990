"""Reductions that run in order, and how they are regrouped as far as their op's laws allow.

Regrouping makes many short folds of one long one. They run side by side, in vectors and threads,
and a last fold joins their results and the terms that were left over.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from tunewright.backends.records import Planning
from tunewright.graph.combiner import Combiner, Formula, Operation
from tunewright.graph.nodes import Node, Shape
from tunewright.graph.planning.layout import Layouts
from tunewright.graph.planning.ledger import Ledger
from tunewright.ir.domains import domain_of
from tunewright.ir.liberties import FOLD_IN_LANES, FOLD_IN_RUNS
from tunewright.runtime.size_classes import SHORT

_FEWEST_TERMS = 256
_LANES = 32
_SHORTEST_RUN = 16
_ROWS_TOGETHER = 8
"""Each step waits for the one before it, and so many rows keep a core busy meanwhile."""


def regrouped(fold: Node, layouts: Layouts, sizes: Planning, ledger: Ledger) -> Node:
    (combiner, along), (terms,) = fold.attribute, fold.operands
    length = terms.shape[along]
    if length < _FEWEST_TERMS:
        return fold
    lies_in_a_line = _long_order(terms, layouts)[-1] == along
    is_narrow = lies_in_a_line or fold.size < _LANES
    vectors = fold.size if is_narrow else fold.size // _LANES
    chunks = -(-sizes.chunks // vectors) if terms.size >= sizes.worth_sharing else 1
    if chunks == 1 and not is_narrow:
        return fold
    wants_lanes = is_narrow and combiner.regroups
    if wants_lanes and ledger.permits(FOLD_IN_LANES, combiner.domain, combiner.name):
        chunks = max(min(chunks, length // (_LANES * _SHORTEST_RUN)), 1)
        return _in_parts(fold, (chunks,), _LANES, layouts)
    if not ledger.permits(FOLD_IN_RUNS, combiner.domain, combiner.name):
        return fold
    # So few runs side by side are unrolled, and stay in registers.
    together = SHORT if lies_in_a_line else 1
    chunks = min(chunks, math.isqrt(length))
    return _in_parts(fold, (chunks, together), 1, layouts) if chunks * together > 1 else fold


def _in_parts(fold: Node, runs: Shape, lanes: int, layouts: Layouts) -> Node:
    """Within each run of neighbouring terms, each lane takes those that are `lanes` apart."""
    (combiner, along), (terms,) = fold.attribute, fold.operands
    length, count = terms.shape[along], math.prod(runs) * lanes
    steps = length // count
    if lanes == 1:
        steps -= 1 - steps % 2  # Runs a power of two apart would crowd into one set of the cache.
    taken = count * steps

    def make(op: str, operand: Node, middle: Shape, attribute: Any = None) -> Node:
        shape = (*terms.shape[:along], *middle, *terms.shape[along + 1 :])
        return replace(fold, op=op, operands=(operand,), shape=shape, attribute=attribute)

    def stretch(start: int, count: int) -> Node:
        window = tuple((start * (d == along), 1) for d in range(len(terms.shape)))
        return make("slice", terms, (count,), window)

    cut = make("reshape", stretch(0, taken), (*runs, steps, lanes))
    parts = make("fold", cut, (*runs, lanes), (combiner, along + len(runs)))
    if (order := _long_order(terms, layouts)) != sorted(order):
        parts = make("copy", parts, (*runs, lanes))  # The reshape reads what is stored in C order.
    rest = (stretch(taken, length - taken),) if taken < length else ()
    return replace(fold, operands=(make("reshape", parts, (count,)), *rest))


def _long_order(node: Node, layouts: Layouts) -> list[int]:
    return [dimension for dimension in layouts.order(node) if node.shape[dimension] > 1]


def tile_sizes(fold: Node, layouts: Layouts, sizes: Planning) -> dict[int, int]:
    """For the dimensions of a fold's result across which a vector would have to be gathered."""
    (combiner, along), terms = fold.attribute, fold.operands[0]
    if terms.shape[along] < _SHORTEST_RUN or combiner.formula.cost >= sizes.scalar_fold_cost:
        return {}
    *outer, innermost = _long_order(terms, layouts)
    fixed = dict.fromkeys((d - (d > along) for d in outer if d != along), 1)
    if innermost == along and fixed:
        rows = list(fixed)[-1]
        return fixed | {rows: fold.shape[rows] if fold.shape[rows] <= SHORT else _ROWS_TOGETHER}
    return fixed if terms.shape[innermost] <= _LANES else {}


def in_order(reduction: Node) -> Node:
    """The same `reduce` as a fold, for a domain that does not let its terms be regrouped."""
    name, dropped = reduction.attribute
    terms, dtype = reduction.operands[0], reduction.dtype

    def make(op: str, *operands: Node, shape: Shape, attribute: Any = None) -> Node:
        return replace(reduction, op=op, operands=operands, shape=shape, attribute=attribute)

    if len(reduction.operands) == 2:
        terms = make("multiply", *reduction.operands, shape=terms.shape)
    order = (*(d for d in range(len(terms.shape)) if d not in dropped), *dropped)
    moved = make("transpose", terms, shape=tuple(terms.shape[d] for d in order), attribute=order)
    rows = (*reduction.shape, terms.size // reduction.size)
    lined_up = make("reshape", make("copy", moved, shape=moved.shape), shape=rows)
    combiner = Combiner(name, Formula((Operation(name, (0, 1), dtype),), 2), domain_of(dtype))
    return make("fold", lined_up, shape=reduction.shape, attribute=(combiner, len(rows) - 1))
