"""Finds the axis that a chain of two products keeps, to lay it along the lanes throughout.

Then whatever is reduced between the products needs no step across lanes, and the operands that
lack the axis are read where they lie, an element at a time.
"""

from __future__ import annotations

from tunewright.backends.cpu.schedule.records import Schedule
from tunewright.backends.cpu.targets import Target
from tunewright.ir.analysis import ancestors
from tunewright.ir.nodes import Axis, Definition, Value, walk


def lay_chain_across(schedule: Schedule, target: Target) -> None:
    schedule.across = chained_axis(schedule.definition, target)
    for value, buffer in schedule.homes.items():
        # A carry's last reader would otherwise choose its layout, to suit the result's array.
        if value.op == "bound" and schedule.across in buffer.axes:
            buffer.lay_out([], schedule.across)


def chained_axis(definition: Definition, target: Target) -> Axis | None:
    dots = [s for s in walk(definition.body) if isinstance(s, Value) and s.op == "dot"]
    for second in dots[1:]:
        if axis := _kept_axis(second, target):
            return axis
    return None


def _kept_axis(second: Value, target: Target) -> Axis | None:
    summed, lanes = set(second.over), target.vector_bytes // second.dtype.itemsize
    for operand, other in (second.operands, second.operands[::-1]):
        between = ancestors([operand], lambda value: value.op != "dot")
        between = [value for value in between if summed & set(value.axes)]
        for axis in reversed(operand.axes):
            ops = {value.op for value in between if axis in value.axes}
            if axis not in other.axes and axis.hint >= lanes and "dot" in ops:
                return axis
    return None
