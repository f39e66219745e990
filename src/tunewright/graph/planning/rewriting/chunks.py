"""Cuts a reduction in chunks if its few results would leave threads idle or memory in shreds."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from tunewright.backends.records import Planning
from tunewright.graph.nodes import Node
from tunewright.graph.planning.layout import Layouts
from tunewright.graph.planning.ledger import Ledger
from tunewright.graph.planning.writing.ranges import value_range
from tunewright.ir.analysis import power_at_least, power_at_most
from tunewright.ir.dtypes import BOOL, INT32, INT64
from tunewright.ir.liberties import CHUNKS, NARROW_SUM
from tunewright.ir.ops import REDUCTIONS

_LONGEST_RUN = 1 << 14
"""Rows that are added one after another, beyond which the error would pass pairwise summation's."""
_CHUNK_ELEMENTS = 1 << 14, 1 << 16
"""The fewest and the most. Whatever else reads a chunk should find it in the cache."""
_NEAREST_ELEMENTS = 1 << 12
"""A chunk that is read twice should stay in the first-level cache."""
_NARROW_BYTES, _WIDE_BYTES = 4 << 10, 64 << 10
"""Rows up to the first length are always summed in chunks, and up to the second if many."""
_FARTHEST = 64
_PARTIAL_BYTES = 4 << 20
_FEWEST_CHUNKS = 16
"""Allowed however much memory their results take."""


def in_chunks(node: Node, layouts: Layouts, sizes: Planning, ledger: Ledger) -> Node:
    """The same reduction, as one over partial results if that pays."""
    name, dropped = node.attribute
    operand = node.operands[0]
    cutting = _cutting(node, layouts, sizes) if operand.size >= sizes.worth_sharing else None
    if not (cutting and ledger.permits(CHUNKS, operand.dtype, REDUCTIONS[name].combine)):
        return _summed_narrowly(node, operand.size // node.size, ledger)
    cut, rows = cutting
    shape = (-(-operand.shape[cut] // rows), *node.shape)
    partial = replace(node, op="partial", shape=shape, attribute=(name, dropped, cut, rows))
    terms = operand.size // node.size // operand.shape[cut] * rows
    if REDUCTIONS[name].locates and not node.shape and cut == 0:
        return _located_in_best_chunk(node, partial, terms // rows)
    if REDUCTIONS[name].locates:
        return _located(node, partial, terms)
    return replace(
        node, operands=(_summed_narrowly(partial, terms, ledger),), attribute=(name, (0,))
    )


def _cutting(node: Node, layouts: Layouts, sizes: Planning) -> tuple[int, int] | None:
    """The dimension to cut, and the chunks' length."""
    name, dropped = node.attribute
    operand = node.operands[0]
    order = [d for d in layouts.order(*node.operands) if operand.shape[d] > 1]
    terms, result_bytes = operand.size // node.size, node.size * node.dtype.itemsize
    fewest, most = _CHUNK_ELEMENTS
    if layouts.is_product(node):
        few = node.size <= 4096 <= terms
        splits, fewest_rows = few and not _ends_a_row_pipeline(node, layouts, sizes), 256
    elif order[-1] not in dropped:
        narrow = result_bytes <= _NARROW_BYTES and terms >= 256
        wide = result_bytes <= _WIDE_BYTES and terms >= 512
        splits = (order[0] in dropped and (narrow or wide)) or terms > _LONGEST_RUN
        read_twice = any(fold.operands[0].size == operand.size for fold in _nearest_folds(node))
        fewest_rows = 64 if narrow else 16 if read_twice else 128
        if read_twice and narrow:
            most = min(most, _NEAREST_ELEMENTS)
    else:
        splits, fewest_rows = node.size < sizes.fewest_results, 1
    candidates = [d for d in order if d in dropped]
    if not (splits and candidates):
        return None
    cut = max(candidates, key=lambda dimension: min(operand.shape[dimension], 16))
    if REDUCTIONS[name].locates:
        cut = min(candidates)  # A chunk's positions must all come before the next one's.
    length = operand.shape[cut]
    # Powers of four, so that few sizes ever need a kernel of their own.
    elements = min(max(4 ** int(math.log(operand.size / sizes.chunks, 4)), fewest), most)
    rows = power_at_most(elements * length // operand.size)
    most_chunks = max(_PARTIAL_BYTES // result_bytes, _FEWEST_CHUNKS)
    if not layouts.is_product(node) and order[0] not in dropped and result_bytes > _NARROW_BYTES:
        most_chunks = _FEWEST_CHUNKS
    least = max(-(-fewest_rows * length // terms), -(-length // most_chunks))
    rows = max(rows, power_at_least(least))
    return (cut, rows) if rows < length else None


def _nearest_folds(reduction: Node) -> list[Node]:
    """The reductions whose results go into its terms."""
    nodes, folds = list(reduction.operands), []
    for node in islice(nodes, _FARTHEST):
        if node.op == "reduce":
            folds.append(node)
        else:
            nodes += [operand for operand in node.operands if operand not in nodes]
    return folds


def _ends_a_row_pipeline(product: Node, layouts: Layouts, sizes: Planning) -> bool:
    """Whether it takes rows that another product made and that were reduced whole on the way.

    Chunks would cut those rows, which would then have to be stored.
    """
    terms = product.operands[0].size // product.size
    folds = _nearest_folds(product)
    made = {fold.size for fold in folds if fold in layouts and layouts.is_product(fold)}
    return any(fold.size >= sizes.fewest_results and fold.size * terms in made for fold in folds)


def _best_chunk(node: Node, partial: Node) -> Node:
    """The first winner of all is the first in the first chunk that holds one."""
    name, *cutting = partial.attribute
    attribute = (REDUCTIONS[name].combine, *cutting)
    winners = replace(partial, dtype=node.operands[0].dtype, attribute=attribute)
    return replace(node, operands=(winners,), attribute=(name, (0,)))


def _located_in_best_chunk(node: Node, partial: Node, row: int) -> Node:
    """One chunk is read again, which spares all the others the work of keeping positions."""
    (operand,), rows = node.operands, partial.attribute[3]

    def make(op: str, *operands: Node | int, **changes: Any) -> Node:
        nodes = (
            o if isinstance(o, Node) else Node("constant", (), (), INT64, np.int64(o))
            for o in operands
        )
        return replace(node, op=op, operands=tuple(nodes), attribute=None, **changes)

    start = make("multiply", _best_chunk(node, partial), rows)
    start = make("minimum", make("maximum", start, 0), operand.shape[0] - rows)
    line = {"shape": (rows,)}
    indices = make("add", make("broadcast", start, **line), make("iota", **line), **line)
    chunk = make("gather", operand, indices, shape=(rows, *operand.shape[1:]), dtype=operand.dtype)
    return make("add", make("multiply", start, row), replace(node, operands=(chunk,)))


def _located(node: Node, positions: Node, terms: int) -> Node:
    def make(op: str, *operands: Node, **changes: Any) -> Node:
        return replace(positions, **{"op": op, "operands": operands, "attribute": None, **changes})

    best = _best_chunk(node, positions)
    column = (positions.shape[0], *[1] * len(node.shape))
    chunk = make("broadcast", make("reshape", make("iota", shape=column[:1]), shape=column))
    length, zero = (
        make("broadcast", make("constant", shape=(), attribute=np.int64(n))) for n in (terms, 0)
    )
    overall = make("add", make("multiply", chunk, length), positions)
    chosen = make("where", make("equal", chunk, make("broadcast", best), dtype=BOOL), overall, zero)
    return replace(node, operands=(chosen,), attribute=("add", (0,)))


def _summed_narrowly(node: Node, terms: int, ledger: Ledger) -> Node:
    """Small integers that were widened only to be summed fit more to a vector in fewer bits."""
    cast = node.operands[0]
    plain_sum = node.attribute[0] == "add" and len(node.operands) == 1
    if not (plain_sum and cast.op == "cast" and cast.dtype.kind in "iu"):
        return node
    if cast.operands[0].dtype.kind not in "biu" or cast.dtype.itemsize < INT64.itemsize:
        return node
    largest = max(map(abs, value_range(cast))) * terms
    for dtype in (np.dtype(np.int16), INT32):
        if largest <= np.iinfo(dtype).max and ledger.permits(NARROW_SUM, dtype, "add"):
            narrow = replace(node, operands=(replace(cast, dtype=dtype),), dtype=dtype)
            return replace(node, op="cast", operands=(narrow,), attribute=None)
    return node
