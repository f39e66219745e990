"""Guarantees that each argmax and argmin is over exactly one axis, as Triton's reductions are."""

from __future__ import annotations

from tunewright.ir.builder import Builder
from tunewright.ir.nodes import Definition, Value
from tunewright.ir.ops import REDUCTIONS
from tunewright.ir.rewriter import Rewriter


def locate_along_one_axis(definition: Definition) -> Definition:
    return _Locator(definition).run()


def locates(value: Value) -> bool:
    return value.op == "reduce" and REDUCTIONS[value.attribute].locates


def is_same(build: Builder, left: Value, right: Value) -> Value:
    """Equality under which all NaNs are alike."""
    equal = build.pointwise("equal", left, right)
    if left.dtype.kind != "f":
        return equal
    nans = (build.pointwise("isnan", value) for value in (left, right))
    return build.pointwise("bitwise_or", equal, build.pointwise("bitwise_and", *nans))


class _Locator(Rewriter):
    def value(self, value: Value) -> Value:
        if not locates(value) or len(value.over) == 1:
            return super().value(value)
        build, terms, over = self.builder, self.new(value.operands[0]), self.new_axes(value.over)
        position = build.constant(0)
        if not over:
            return build.broadcast(position, terms.axes)
        for axis in over:
            earlier = build.pointwise("multiply", position, axis.length)
            position = build.pointwise("add", earlier, build.iota(axis))
        best = build.reduce(REDUCTIONS[value.attribute].combine, terms, over)
        winners = build.pointwise("where", is_same(build, terms, best), position, 2**63 - 1)
        return build.reduce("minimum", winners, over)
