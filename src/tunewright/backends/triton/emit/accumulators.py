"""Sums that are kept where they are cheapest to add to."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.triton.emit import reductions
from tunewright.backends.triton.emit.frame import Frame
from tunewright.backends.triton.schedule.locating import locates
from tunewright.ir.analysis import reduction_name
from tunewright.ir.nodes import Axis, Block, Carry, Loop, Value
from tunewright.ir.ops import REDUCTIONS


def added_products(frame: Frame, block: Block) -> dict[Value, Value]:
    """The additions that `tl.dot` can do itself, each with its matrix product."""
    values, found = [statement for statement in block if isinstance(statement, Value)], {}
    dots = {v for v in values if frame.uses[v] == 1 and reductions.product_of(frame, v)}
    for value in values:
        for term in {"add": value.operands, "fma": value.operands[2:]}.get(value.op, ()):
            if term in dots and {*term.axes} == {*value.axes}:
                found[value] = term
    return found


def emit_added_product(frame: Frame, addition: Value, dot: Value) -> None:
    others = [operand for operand in addition.operands if operand is not dot]
    axes = list(dict.fromkeys(axis for operand in others for axis in operand.axes))
    onto, *factors = (frame.along(operand, axes) for operand in others)
    if factors:
        scaled = frame.scalars.pointwise("multiply", dot.dtype, [onto, *factors])
        onto = frame.writer.define("scaled", scaled)
    product = reductions.product_of(frame, dot)
    assert product
    onto = frame.dimensions.spread(onto, axes, dot.axes)
    text = reductions.multiply_matrices(frame, dot, product, onto)
    frame.texts[addition] = frame.writer.define("dot", text)


class Partials(NamedTuple):
    """A carry that only gathers reductions over its loop's axis.

    It keeps a result for each position along that axis, so threads meet once, after the loop.
    """

    carry: Carry
    reduction: Value
    axis: Axis

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (*self.reduction.axes, self.axis)

    def initial(self, frame: Frame) -> str:
        dtype = self.reduction.dtype
        return frame.full(
            self.axes, REDUCTIONS[reduction_name(self.reduction)].identity(dtype), dtype
        )

    def following(self, frame: Frame, current: str) -> str:
        reduction, dtype = self.reduction, self.reduction.dtype
        others = [axis for axis in reduction.over if axis is not self.axis]
        if reduction.op == "dot" and dtype.kind == "f" and not frame.dimensions.of(others):
            factors = [frame.along(operand, self.axes) for operand in reduction.operands]
            text = frame.scalars.pointwise("fma", dtype, [*factors, current])
        else:
            terms = reductions.reduce_terms(frame, reduction, others)
            text = frame.scalars.pointwise(self.carry.following.op, dtype, [current, terms])
        if reductions.is_padded_with_identity(reduction):
            return text
        return frame.padded(text, self.axes, [self.axis], current)

    def final(self, frame: Frame, current: str) -> str:
        name, dtype = reduction_name(self.reduction), self.reduction.dtype
        total = reductions.reduce_block(frame, name, dtype, current, self.axes, [self.axis])
        source = self.carry.initial
        source = source.operands[0] if source.op == "broadcast" else source
        if source.known == REDUCTIONS[name].identity(dtype):
            return total
        operands = [frame.text(self.carry.initial), total]
        return frame.scalars.pointwise(self.carry.following.op, dtype, operands)


def partials_of(frame: Frame, carry: Carry, loop: Loop) -> Partials | None:
    step = carry.following
    if len(loop.spans) != 1 or len(step.operands) != 2 or carry.current not in step.operands:
        return None
    axis, reduction = loop.spans[0].axis, step.operands[step.operands[0] is carry.current]
    fits = (
        axis in reduction.over
        and axis.static != 1
        and not (locates(reduction) or reductions.product_of(frame, reduction))
        and step.op == REDUCTIONS[reduction_name(reduction)].combine
        and {*reduction.axes} == {*step.axes}
        and all(frame.uses[value] == 1 for value in (carry.current, reduction, step))
        and carry.current is not loop.condition
    )
    return Partials(carry, reduction, axis) if fits else None
