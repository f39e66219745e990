"""Loads square blocks along one axis and turns them in registers, in place of gathering lanes."""

from __future__ import annotations

from tunewright.backends.cpu.schedule.records import SHORT, Fill, Level, Nest
from tunewright.backends.cpu.schedule.vector_axis import VectorCosts
from tunewright.ir.analysis import element_cost, is_affine
from tunewright.ir.nodes import Axis, Value
from tunewright.support.system import cache_sizes

_CHEAP_BODY = 12
"""The body is written once for each row of a block, and beside a longer one a gather is cheap."""
_MOST_LANES = 16


def transpose_in_registers(nest: Nest, vector: Axis, costs: VectorCosts, masked: bool) -> None:
    """Replaces the nest's two innermost loops, if a load is contiguous only across the vector.

    With `masked`, the block is written once, in the form that also serves the axis's end.
    """
    region, lanes = costs.region(nest.roots), min(costs.lanes, _MOST_LANES)
    cheap = sum(element_cost(value) for value in region if vector in value.axes) <= _CHEAP_BODY
    plain = all(level.copies == 1 for level in nest.levels) and not costs.reductions(nest.roots)
    if not (cheap and plain and lanes <= vector.hint):
        return
    gathered = [value for value in region if _is_gathered(value, vector, costs)]
    contiguous = (axis for load in gathered for axis in load.axes if costs.stride(load, axis) == 1)
    if across := next((axis for axis in contiguous if axis.hint >= lanes), None):
        others = [level for level in nest.levels if level.axis not in (across, vector)]
        along = Level(vector, lanes, lanes, all_tails=masked and vector.static is None)
        block = [Level(across, copies=lanes, exact=True, turned=True), along]
        # A buffer is in cache whichever way it is walked, so the array's rows are read through.
        nest.levels = [*others, *(block[::-1] if isinstance(nest.outputs[0], Fill) else block)]


def far_transposes(nest: Nest, vector: Axis, costs: VectorCosts) -> list[Value]:
    """Loads to turn into scratch first, so that both their rows and the result's come in runs."""
    if isinstance(nest.outputs[0], Fill) or not all(axis.limit for axis in nest.outputs[0].axes):
        return []
    return [
        load
        for load in costs.region(nest.roots)
        if load.op == "load" and not costs.is_leaf(load) and _is_gathered(load, vector, costs)
        if load.attribute.hint > cache_sizes()[1]
        if any(costs.stride(load, axis) == 1 and axis.hint >= _MOST_LANES for axis in load.axes)
    ]


def _is_gathered(value: Value, vector: Axis, costs: VectorCosts) -> bool:
    if costs.is_leaf(value):
        return costs.stride(value, vector) is None
    if value.op != "load" or value.mask:
        return False
    stride = costs.stride(value, vector)
    return (stride is None or stride > SHORT) and all(map(is_affine, value.indices))
