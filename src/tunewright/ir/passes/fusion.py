"""Joins neighbouring ops into one. Both passes leave dead values behind."""

from __future__ import annotations

from dataclasses import replace

from tunewright.ir.analysis import use_counts
from tunewright.ir.liberties import ATOMICS, MULTIPLY_ADD, SUM_OF_PRODUCTS, allows
from tunewright.ir.nodes import Definition, Store, Value, joined_axes
from tunewright.ir.ops import REDUCTIONS
from tunewright.ir.rewriter import Rewriter


def fuse_multiply_adds(definition: Definition) -> Definition:
    """A product with a second use stays as it is, so that both uses see the same number."""
    return _MultiplyAdds(definition).run()


def reduce_before_atomics(definition: Definition) -> Definition:
    """Values that go to the same element are combined first, if nobody asks what it held."""
    return _Atomics(definition).run()


class _MultiplyAdds(Rewriter):
    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._uses = use_counts(definition.body)

    def _factors(self, value: Value) -> list[Value]:
        fusable = value.op == "multiply" and self._uses[value] == 1
        return [self.new(operand) for operand in value.operands] if fusable else []

    def value(self, value: Value) -> Value:
        build = self.builder
        if value.op == "reduce" and value.attribute == "add":
            if (factors := self._factors(value.operands[0])) and allows(
                SUM_OF_PRODUCTS, value.dtype
            ):
                return build.dot(factors[0], factors[1], self.new_axes(value.over))
        elif value.op in ("add", "subtract") and allows(MULTIPLY_ADD, value.dtype):

            def signed(term: Value) -> Value:
                return term if value.op == "add" else build.pointwise("negative", term)

            left, right = value.operands
            if value.op == "subtract" and left.op == right.op == "multiply":
                return super().value(value)  # Equal products cancel only if both are rounded.
            if factors := self._factors(right):
                return build.pointwise("fma", signed(factors[0]), factors[1], self.new(left))
            if factors := self._factors(left):
                return build.pointwise("fma", *factors, signed(self.new(right)))
        return super().value(value)


class _Atomics(Rewriter):
    def store(self, store: Store) -> None:
        fresh = self.renewed(store)
        shared = [axis for axis in fresh.axes if axis not in joined_axes(fresh.indices)]
        if store.previous or store.atomic not in REDUCTIONS or not shared:
            return super().store(store)
        if not allows(ATOMICS, store.array.dtype, store.atomic):
            return super().store(store)
        build, value = self.builder, fresh.value
        mask = fresh.mask
        if mask:
            identity = build.constant(REDUCTIONS[store.atomic].identity(value.dtype), value.dtype)
            value = build.pointwise("where", mask, value, identity)
            mask = build.reduce("bitwise_or", mask, shared)
        build.effect(replace(fresh, value=build.reduce(store.atomic, value, shared), mask=mask))
