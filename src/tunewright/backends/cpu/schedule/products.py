"""A dot's register tile: rows that run side by side and share an operand, which may be packed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.schedule.records import Buffer, Level, Nest, is_short
from tunewright.backends.cpu.schedule.vector_axis import VectorCosts
from tunewright.backends.cpu.targets import Target
from tunewright.ir.analysis import use_counts, volume
from tunewright.ir.nodes import PAIRS, Axis, Block, Value
from tunewright.support.system import cache_sizes

_SMALL_OPERAND_BYTES = 16 * 1024
"""An operand this small stays in the first-level cache however it is laid out."""
_LONGEST_SPREAD_ROW_BYTES = 16 * 1024
"""A longer row is stream enough by itself."""
_PAIRED_ROWS = 4
"""Integer sums have no latency to hide, and their products need registers of their own."""


class RegisterTile(NamedTuple):
    dot: Value
    row: Axis
    rows: int
    vectors: int
    """Zero leaves their number to the rule for plain loops."""


def find_register_tile(
    nest: Nest,
    axes: Sequence[Axis],
    vector: Axis | None,
    costs: VectorCosts,
    target: Target,
    knobs: Knobs,
) -> RegisterTile | None:
    dots = [value for value in costs.reductions(nest.roots) if value.op == "dot"]
    for dot in sorted(dots, key=lambda value: -volume(value.over)):
        if all(map(is_short, dot.over)) or (vector and vector not in dot.axes):
            continue
        streamed = [operand for operand in dot.operands if not vector or vector in operand.axes]
        for row in reversed(axes):
            shares = any(row not in operand.axes for operand in streamed)
            if shares and row in dot.axes and row is not vector and row.hint > 1:
                rows, vectors = _shape(row, vector, costs.lanes, target, knobs)
                if dot.attribute == PAIRS and target.registers < 32 and not knobs.rows:
                    rows = min(rows, _PAIRED_ROWS)
                return RegisterTile(dot, row, min(rows, row.hint), vectors)
    return None


def _shape(
    row: Axis, vector: Axis | None, lanes: int, target: Target, knobs: Knobs
) -> tuple[int, int]:
    if not vector:
        return 4, 0
    rows, vectors = target.product_tile
    if vector.hint <= lanes:
        rows, vectors = 8, 1
    elif row.hint <= 3:
        vectors *= 2
    elif row.hint <= 16 and row.hint % rows:
        # These divide the usual small batches, so no step is wasted.
        rows, vectors = (8, 2) if row.hint >= 8 and target.registers >= 32 else (4, vectors)
    return knobs.rows or rows, knobs.unroll or vectors


def spread_far_rows(nest: Nest, tile: RegisterTile, costs: VectorCosts, body: Block) -> None:
    """Makes long streams of rows that come from memory and are each read along their length.

    Neighbouring rows, read side by side, hide their order from the processor's prefetcher.
    """
    dot, row = tile.dot, tile.row
    terms = [v for v in costs.region(dot.operands) if {row, *dot.over} <= set(v.axes)]
    is_far = any(
        load.attribute.hint > cache_sizes()[1]
        and volume(dot.over) * load.dtype.itemsize <= _LONGEST_SPREAD_ROW_BYTES
        for load in terms
        if load.op == "load" and not costs.is_leaf(load)
    )
    if not is_far or row.static is not None:
        return
    # Rows that are read a second time must stay in the cache, which long streams would not.
    counts = use_counts(body)
    if all(counts[term] == 1 for term in terms):
        nest.levels = [level._replace(spread=level.axis is row) for level in nest.levels]


def pack_operands(
    tile: RegisterTile,
    nest: Nest,
    vector: Axis,
    costs: VectorCosts,
    knobs: Knobs,
    home_of: Callable[[Value], Buffer],
) -> None:
    """`home_of` gives a value's buffer, and makes one if it has none."""
    dot, row = tile.dot, tile.row
    levels = {level.axis: level for level in nest.levels}
    order = [*nest.levels, *map(Level, dot.over)]
    for operand in dot.operands:
        ready, plain = costs.is_leaf(operand), operand.op == "load"
        small = volume(operand.axes) * operand.dtype.itemsize <= _SMALL_OPERAND_BYTES
        if vector in operand.axes and row not in operand.axes:
            lies_well = plain and small and (vector.limit is None or vector.static is not None)
            is_read_again = levels[row].trips * costs.tiles.get(row, 1) > 1
            if ready or (is_read_again and not (lies_well or knobs.in_place)):
                home_of(operand).lay_out(order, vector, levels[vector].lanes)
        elif vector not in operand.axes and row in operand.axes and not ready:
            # It is read an element at a time: arithmetic on it would be scalar, and if its rows
            # run across memory each step would touch a new line.
            across = not small and costs.stride(operand, row) == 1
            if not plain or (across and levels[vector].trips > 1 and not knobs.in_place):
                home_of(operand).lay_out(order, dot.over[-1])
