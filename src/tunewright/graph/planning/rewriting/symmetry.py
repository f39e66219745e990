"""A product of an array with its own transpose is computed on one side of the diagonal."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from tunewright.backends.records import Planning
from tunewright.graph.nodes import VIEWS, Node
from tunewright.graph.planning.fusing.indexing import Dim, Index, address, through_view, variable
from tunewright.graph.planning.layout import Layouts
from tunewright.ir.dtypes import BOOL, INT64

_FEWEST_TERMS = 512
"""With fewer, the pass that mirrors the result costs what was saved."""
_MOST_GROWTH = 4
"""The triangle takes memory of its own, at most so many times the operand's."""


def is_worth_mirroring(reduction: Node, layouts: Layouts, sizes: Planning) -> bool:
    shape, tile = reduction.shape, sizes.triangle_tile
    if not (tile and len(shape) >= 2 and shape[-2] == shape[-1] >= 2 * tile[0]):
        return False
    side, terms = shape[-1], reduction.operands[0].size // max(reduction.size, 1)
    is_long = terms >= max(_FEWEST_TERMS, side / _MOST_GROWTH)
    keeps_threads_busy = reduction.size >= sizes.threads * tile[0] * min(tile[1], side)
    if not (is_long and keeps_threads_busy):
        return False
    return layouts.is_product(reduction) and _is_symmetric(reduction)


def mirrored(product: Node) -> Node:
    """The same product, read from a `triangle`, whose elements below the diagonal are unknown."""

    def make(op: str, *operands: Node, **changes: Any) -> Node:
        return replace(product, **{"op": op, "operands": operands, "attribute": None, **changes})

    *batch, row, column = range(len(product.shape))
    swap = (*batch, column, row)
    counted = make("iota", shape=product.shape[-1:], dtype=INT64)
    columns = make("broadcast", counted, dtype=INT64)
    rows = make("transpose", columns, dtype=INT64, attribute=swap)
    upper = make("triangle", product)
    is_upper = make("less_equal", rows, columns, dtype=BOOL)
    return make("where", is_upper, upper, make("transpose", upper, attribute=swap))


def _is_symmetric(product: Node) -> bool:
    """Whether exchanging the result's last two dimensions exchanges the two operands."""
    left, right = product.operands
    dims = (Dim(n, parallel=False, divisible=False) if n > 1 else None for n in left.shape)
    index = tuple(map(variable, dims))
    *_, row, column = (d for d in range(len(index)) if d not in product.attribute[1])
    swapped = list(index)
    swapped[row], swapped[column] = index[column], index[row]
    return _element(left, index) == _element(right, tuple(swapped))


def _element(node: Node, index: Index) -> Hashable:
    """Equal for elements that are one and the same, through whichever views they are seen."""
    while node.op in VIEWS and (viewed := through_view(node, index)) is not None:
        node, index = node.operands[0], viewed
    if node.op == "memory":
        slot, offset, strides = node.attribute
        return slot, node.dtype, address(index, strides, offset)
    return node, index
