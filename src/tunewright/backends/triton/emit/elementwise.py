"""Values that work element by element, indices among them."""

from __future__ import annotations

import math

from tunewright.backends.triton.emit.dimensions import permuted
from tunewright.backends.triton.emit.frame import INT32_REACH, Frame
from tunewright.backends.triton.schedule.blocks import block_size
from tunewright.ir.dtypes import BOOL, INT32, INT64, UINT64
from tunewright.ir.nodes import Value, joined_axes

_RING = {"add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "negative": "-{}"}
_NO_LARGER = ("minimum", "maximum", "floor_divide", "remainder")
"""Their results are no larger in magnitude than the larger operand."""
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def emit_elementwise(frame: Frame, value: Value) -> None:
    if value.op == "iota":
        return _iota(frame, value)
    hint = _hint(value)
    if frame.narrow and value.dtype == INT64 and (low := _low_bits(frame, value)):
        frame.lows[value] = low if low.isidentifier() else frame.writer.define(hint, low)
        if (reach := _reach(frame, value)) < INT32_REACH:
            return frame.set_small(value, frame.lows[value], reach)
        hint += "_wide"
    frame.texts[value] = frame.writer.define(hint, _expression(frame, value))


def _hint(value: Value) -> str:
    if value.dtype == INT64 and len(value.axes) == 1 and value.slopes:
        return f"{value.axes[0].name}_index"
    return value.op


def _iota(frame: Frame, value: Value) -> None:
    (axis,) = value.axes
    steps = "0" if axis.static == 1 else frame.steps(axis)
    if frame.narrow:
        frame.set_small(value, steps, block_size(axis))
    else:
        frame.texts[value] = f"tl.cast({steps}, tl.int64)"


def _typed_lows(frame: Frame, value: Value) -> list[str]:
    def typed(operand: Value) -> str:
        if operand.op == "constant":
            return frame.scalars.literal(operand.attribute.astype(INT32))
        if frame.dimensions.of(operand.axes):
            return frame.dimensions.lined_up(frame.low(operand), operand.axes, value.axes)
        return f"tl.cast({frame.low(operand)}, tl.int32)"

    return [typed(operand) for operand in value.operands]


def _low_bits(frame: Frame, value: Value) -> str | None:
    operands, dimensions = value.operands, frame.dimensions
    if value.op in _RING:
        lows = [dimensions.lined_up(frame.low(each), each.axes, value.axes) for each in operands]
        if value.op == "add" and "0" in lows:
            return lows[lows[0] == "0"]
        return _RING[value.op].format(*lows)
    if value.op in _NO_LARGER and frame.is_small(*operands):
        return frame.scalars.pointwise(value.op, INT32, _typed_lows(frame, value))
    return None


def _reach(frame: Frame, value: Value) -> int:
    if not frame.is_small(*value.operands):
        return INT32_REACH
    reaches = [frame.reach(operand) for operand in value.operands]
    if value.op == "remainder":
        return reaches[1]
    if value.op in _NO_LARGER:
        return max(reaches)
    return math.prod(reaches) if value.op == "multiply" else sum(reaches)


def _expression(frame: Frame, value: Value) -> str:
    scalars, dimensions = frame.scalars, frame.dimensions
    if value.op == "group":
        return f"tl.cast({frame.group}, tl.int64)"
    first = value.operands[0]
    if value.op == "broadcast":
        if first.op == "constant":
            return frame.full(value.axes, first.attribute, value.dtype)
        return dimensions.spread(frame.text(first), first.axes, value.axes)
    if value.op == "rename":
        names = dict(zip(first.axes, value.axes, strict=True))
        present = [names[axis] for axis in dimensions.of(first.axes)]
        return permuted(frame.text(first), present, dimensions.of(value.axes))
    if value.op == "bits":
        unsigned = f"tl.uint{8 * first.dtype.itemsize}, bitcast={first.dtype != BOOL}"
        return f"tl.cast({frame.text(first)}, {unsigned}).to({scalars.type(UINT64)})"
    assert {*value.axes} == {*joined_axes(value.operands)}
    dtype = value.operands[-1].dtype
    operands = [frame.along(operand, value.axes) for operand in value.operands]
    is_exact = value.op in _COMPARISONS or (value.op == "cast" and value.dtype.kind in "if")
    if dtype == INT64 and is_exact and frame.is_small(*value.operands):
        dtype, operands = INT32, _typed_lows(frame, value)
    if value.op == "cast":
        return scalars.cast(operands[0], dtype, value.dtype)
    return scalars.pointwise(value.op, dtype, operands)
