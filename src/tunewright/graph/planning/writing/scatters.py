"""How a scatter is shared out without letting the order of threads decide its result.

Steps that may name the same element run in order. Many that combine into a small base are cut in
chunks first, and each chunk fills a table of its own.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from tunewright.backends.records import Planning
from tunewright.graph.nodes import VIEWS, Node, Shape
from tunewright.graph.planning.fusing.indexing import (
    Dim,
    dims_in,
    is_one_to_one,
    leaves_of,
    through_view,
    variable,
)
from tunewright.graph.planning.ledger import Ledger
from tunewright.ir.dtypes import BOOL, DType
from tunewright.ir.liberties import TABLES
from tunewright.ir.ops import REDUCTIONS

SCATTERS = frozenset({"scatter", "tables"})

_STEPS_PER_ELEMENT = 8
"""A table is cleared and then summed, which its chunk's own work must dwarf."""
_SHORTEST_CHUNK = 1 << 12
_NARROW_ROW = 1024
"""In bytes. Threads that split such rows would pass cache lines back and forth."""


def scattered(node: Node) -> tuple[Node, ...]:
    """The value, and then the indices."""
    return node.operands if node.op == "tables" else node.operands[1:]


def scatter_dims(node: Node) -> list[Dim | None]:
    """A variable for each dimension of the value. None is a length of one."""
    value, *indices = scattered(node)
    clashing = _clashing(indices)
    row = math.prod(value.shape[len(indices[0].shape) if indices else 0 :])
    dims: list[Dim | None] = []
    for dimension, length in enumerate(value.shape):
        dim = Dim(length, parallel=dimension not in clashing)
        dim.in_order = dimension in clashing
        if node.op == "tables":
            dim.parallel = False
            dim.in_order |= dimension == node.attribute[2]
            dim.divisible = dimension != node.attribute[2]
        elif clashing and dimension > max(clashing):
            dim.parallel = row * value.dtype.itemsize > _NARROW_ROW
        dims.append(dim if length > 1 else None)
    return dims


def _clashing(indices: list[Node]) -> set[int]:
    """The dimensions of the indices along which two steps may name one element."""
    shape = indices[0].shape if indices else ()
    clashing = {dimension for dimension, length in enumerate(shape) if length > 1}
    for node in indices:
        dims = [Dim(length, parallel=True) if length > 1 else None for length in shape]
        index = tuple(map(variable, dims))
        while node.op in VIEWS or node.op == "copy":
            viewed = through_view(node, index) if node.op in VIEWS else index
            if viewed is None:
                break
            node, index = node.operands[0], viewed
        if node.op == "iota" and is_one_to_one(index[0]):
            counted = dims_in(index)
            clashing -= {d for d, dim in enumerate(dims) if dim and {*leaves_of([dim])} <= counted}
    return clashing


def through_tables(scatter: Node, sizes: Planning, ledger: Ledger) -> Node:
    """The same scatter, by way of a table for each chunk if that pays."""
    base, value, *indices = scatter.operands
    combine, clashing = scatter.attribute, _clashing(indices)
    if combine not in REDUCTIONS or not clashing or value.size < sizes.worth_sharing:
        return scatter
    cut = max(clashing, key=value.shape.__getitem__)
    steps = max(value.size // sizes.chunks, _STEPS_PER_ELEMENT * base.size, _SHORTEST_CHUNK)
    rows = -(-steps * value.shape[cut] // value.size)
    chunks = -(-value.shape[cut] // rows)
    if chunks < 2 or not ledger.permits(TABLES, value.dtype, combine):
        return scatter

    def make(op: str, *operands: Node, like: Node, **changes: Any) -> Node:
        return replace(like, **{"op": op, "operands": operands, "attribute": None, **changes})

    flat = indices[0]
    for index, extent in zip(indices[1:], base.shape[1:], strict=False):
        scaled = make("multiply", flat, _filled(extent, flat.shape, flat.dtype), like=flat)
        flat = make("add", scaled, index, like=flat)
    table = (math.prod(base.shape[: len(indices)]), *base.shape[len(indices) :])
    attribute = (combine, None, cut, -(-value.shape[cut] // chunks))
    tables = make("tables", value, flat, like=scatter, shape=(chunks, *table), attribute=attribute)
    shaped = make("reshape", tables, like=scatter, shape=(chunks, *base.shape))
    total = make("reduce", shaped, like=scatter, attribute=(combine, (0,)))
    if combine == "add" and total.dtype.kind == "f":
        # Only by adding -0.0 is an element left as it was.
        zero, nothing = (_filled(number, total.shape, total.dtype) for number in (0.0, -0.0))
        untouched = make("equal", total, zero, like=total, dtype=BOOL)
        total = make("where", untouched, nothing, total, like=total)
    return replace(scatter, operands=(base, total))


def _filled(number: float, shape: Shape, dtype: DType) -> Node:
    return Node("broadcast", (Node("constant", (), (), dtype, dtype.type(number)),), shape, dtype)
