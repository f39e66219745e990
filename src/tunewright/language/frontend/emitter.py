"""The IR builder, with blocks that can be built before the loop around them is known."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tunewright.ir.analysis import ancestors, element_cost
from tunewright.ir.builder import Builder, _Scope
from tunewright.ir.dtypes import BOOL, DType
from tunewright.ir.formulas import ufunc_formulas
from tunewright.ir.nodes import AMBIENT, Axis, Carry, Definition, Fail, Loop, LoopKind, Span, Value
from tunewright.ir.ops import POINTWISE

Scope = _Scope
_CHEAP_BRANCH = 64


def is_arithmetic(value: Value) -> bool:
    return value.op in POINTWISE or value.op in ("cast", "broadcast")


class Emitter(Builder):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        # The first scope holds the checks of shapes, which fail before anything is written.
        self._scopes.append(Scope([]))
        self._checked: set[Value] = set()
        self.formulas = ufunc_formulas(
            self.op, self.cast, lambda x: x, lambda _, fill, dtype: self.constant(fill, dtype)
        )

    def finish(self) -> Definition:
        checks, body = self._scopes
        return Definition(self.name, tuple(self.parameters), checks.block + body.block)

    def op(self, name: str, *operands: Any) -> Value:
        """Plain numbers take the dtype of the last operand that is a value."""
        dtype = [operand.dtype for operand in operands if isinstance(operand, Value)][-1]
        values = (o if isinstance(o, Value) else self.constant(o, dtype) for o in operands)
        return self.pointwise(name, *values)

    # Conditions

    def negate(self, condition: Value) -> Value:
        return condition.operands[0] if condition.op == "invert" else self.op("invert", condition)

    def both(self, first: Value, second: Value) -> Value:
        if first is second or first.known is False or second.known:
            return first
        return second if first.op == "constant" else self.op("bitwise_and", first, second)

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        if yes is no:
            return yes
        if condition.op == "invert":
            return self.select(condition.operands[0], no, yes)
        if yes.dtype == BOOL:
            if yes.known or yes is condition:
                return condition if no.known is False else self.op("bitwise_or", condition, no)
            if no.known is False:
                return self.both(condition, yes)
            if yes.known is False:
                return self.both(self.negate(condition), no)
        return self.op("where", condition, yes, no)

    def require_at_entry(self, first: Value, second: Value, texts: tuple[str, ...]) -> None:
        """Two lengths, which depend on the arguments alone, must be equal."""
        scopes, self._scopes = self._scopes, self._scopes[:1]
        copies: dict[Value, Value] = {}
        for part in ancestors([first, second], is_arithmetic):
            operands = tuple(copies[operand] for operand in part.operands)
            copies[part] = self.add(replace(part, operands=operands)) if operands else part
        lengths = (copies[first], copies[second])
        if (equal := self.op("equal", *lengths)) not in self._checked:
            self._checked.add(equal)
            self.require(equal, Fail("shape", texts, lengths))
        self._scopes = scopes

    def require_filled(self, length: Value, otherwise: Fail) -> None:
        """An array's extent is checked at entry, which keeps the loops free of branches."""
        scopes = self._scopes
        if length.op == "extent" and all(scope.repeats for scope in scopes[2:]):
            if length in self._checked:
                return
            self._checked.add(length)
            self._scopes = scopes[:1]
        self.require(self.op("greater", length, 0), otherwise)
        self._scopes = scopes

    # Blocks

    def scope(self, repeats: bool) -> Scope:
        self._memory_epoch += repeats
        return Scope([], repeats)

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        self._scopes.append(scope)
        try:
            yield
        finally:
            self._scopes.pop()

    def is_here(self, value: Value) -> bool:
        """For a value of a block that was just left: whether it was defined outside that block."""
        return value.op in AMBIENT or self._depths[value] < len(self._scopes)

    def dissolve(self, scope: Scope) -> None:
        """Runs a branch's block unconditionally, if it is cheap and cannot fail."""
        values = [each for each in scope.block if isinstance(each, Value) and is_arithmetic(each)]
        if len(values) == len(scope.block) and sum(map(element_cost, values)) <= _CHEAP_BRANCH:
            self._scopes[-1].block += values
            self._scopes[-1].shared.update(scope.shared)
            self._depths.update(dict.fromkeys(values, len(self._scopes) - 1))
            scope.block.clear()
            scope.shared.clear()

    def close(
        self,
        scope: Scope,
        kind: LoopKind,
        carries: Sequence[Carry],
        spans: Sequence[Span] = (),
        condition: Value | None = None,
    ) -> None:
        if scope.block or carries:
            loop = Loop(tuple(spans), kind, tuple(carries), scope.block, condition)
            self._scopes[-1].block.append(loop)

    def filled(self, number: Any, dtype: DType, axes: Sequence[Axis]) -> Value:
        return self.broadcast(self.constant(number, dtype), axes)

    def resampled(self, value: Value, axis: Axis, position: Value) -> Value:
        """The value with the given positions in place of its steps along an axis."""
        done: dict[Value, Value] = {}
        for part in ancestors([value], lambda part: self._can_resample(part, axis)):
            if axis not in part.axes:
                done[part] = part
            elif not self._can_resample(part, axis):
                done[part] = self._picked(part, axis, position)
            elif part.op == "iota":
                done[part] = position
            else:
                done[part] = self._recomputed(part, [done[each] for each in part.operands], axis)
        return done[value]

    def _can_resample(self, value: Value, axis: Axis) -> bool:
        fresh = value.op == "load" and self._load_epochs[value] == self._memory_epoch
        return axis in value.axes and (fresh or value.op == "iota" or is_arithmetic(value))

    def _recomputed(self, value: Value, operands: list[Value], without: Axis) -> Value:
        if value.op == "load":
            return self.load(value.attribute, operands, value.site)
        if value.op == "cast":
            return self.cast(operands[0], value.dtype)
        if value.op == "broadcast":
            return self.broadcast(operands[0], [a for a in value.axes if a is not without])
        return self.pointwise(value.op, *operands)

    def _picked(self, value: Value, axis: Axis, position: Value) -> Value:
        # Unlike a sum with zeros, a maximum keeps the sign of a zero.
        name, other = ("maximum", float("-inf")) if value.dtype.kind == "f" else ("bitwise_or", 0)
        chosen = self.op("where", self.op("equal", self.iota(axis), position), value, other)
        return self.reduce(name, chosen, [axis])
