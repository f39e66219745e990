"""The base of passes: it copies a definition through the builder, and a pass overrides a part."""

from __future__ import annotations

from dataclasses import replace

from tunewright.ir.builder import Builder
from tunewright.ir.nodes import (
    Axis,
    Block,
    Carry,
    Definition,
    Fail,
    Loop,
    Print,
    Span,
    Store,
    Value,
    joined_axes,
)


class Rewriter:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.builder = Builder(definition.name)
        self.builder.parameters = list(definition.parameters)
        self.values: dict[Value, Value] = {}
        self.axes: dict[Axis, Axis] = {}
        self._tile_lengths: dict[Value, Axis] = {}

    def run(self) -> Definition:
        self.block(self.definition.body)
        return self.builder.finish()

    def new(self, value: Value) -> Value:
        """What stands for an old value now."""
        if value.op == "constant":
            return self.builder.constant(value.attribute, value.dtype)
        return self.values.get(value, value)

    def new_axes(self, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        for axis in axes:
            if axis not in self.axes:
                fresh = replace(axis, length=self.new(axis.length))
                # A second axis along a tile is bounded as the tile is.
                if tiled := self._tile_lengths.get(axis.length):
                    fresh.hint, fresh.limit = tiled.hint, tiled.limit
                self.axes[axis] = fresh
        return tuple(self.axes[axis] for axis in axes)

    def block(self, block: Block) -> None:
        for statement in block:
            match statement:
                case Value():
                    self.values[statement] = self.value(statement)
                case Store():
                    self.store(statement)
                case Loop():
                    self.loop(statement)
                case Fail() | Print():
                    self.message(statement)

    def value(self, value: Value) -> Value:
        operands = tuple(map(self.new, value.operands))
        axes, over = self.new_axes(value.axes), self.new_axes(value.over)
        attribute = value.attribute
        if value.op == "scan":
            attribute = attribute[0], self.axes[attribute[1]]
        elif value.op == "rename":
            names = dict(zip(self.new_axes(value.operands[0].axes), axes, strict=True))
            return self.builder.rename(operands[0], names)
        # An operand may have gained an axis, and with it everything that is made from it.
        axes = tuple(a for a in dict.fromkeys((*axes, *joined_axes(operands))) if a not in over)
        fresh = replace(value, operands=operands, axes=axes, attribute=attribute, over=over)
        return self.builder.add(fresh)

    def renewed(self, store: Store) -> Store:
        return replace(
            store,
            indices=tuple(map(self.new, store.indices)),
            value=self.new(store.value),
            mask=store.mask and self.new(store.mask),
            expected=store.expected and self.new(store.expected),
        )

    def store(self, store: Store) -> None:
        fresh = self.renewed(store)
        if store.previous:
            self.values[store.previous] = self.builder.atomic(fresh)
        else:
            self.builder.effect(fresh)

    def message(self, message: Fail | Print) -> None:
        self.builder.effect(replace(message, operands=tuple(map(self.new, message.operands))))

    def tile_size(self, span: Span) -> int | None:
        return span.size

    def span(self, old: Span) -> Span:
        begin, end, size = self.new(old.begin), self.new(old.end), self.tile_size(old)
        exact = old.size is not None and old.axis.static == old.size
        span = self.builder.span(old.axis.name, begin, end, old.hint, size, exact=exact)
        span.tuned, span.axis.in_lanes = old.tuned, old.axis.in_lanes
        if old.axis.in_lanes:  # It is padded to whole vectors, however short the range is.
            span.axis.hint = old.axis.hint
        self.axes[old.axis] = span.axis
        if old.axis.static is None:
            self._tile_lengths[old.axis.length] = span.axis
        self.values[old.start], self.values[old.axis.length] = span.start, span.axis.length
        return span

    def carry(self, old: Carry, initial: Value) -> Carry:
        carry = self.builder.carry(initial, in_order=old.in_order)
        self.values[old.current], self.values[old.final] = carry.current, carry.final
        return carry

    def loop(self, loop: Loop) -> None:
        spans = [self.span(old) for old in loop.spans]
        carries = [self.carry(old, self.new(old.initial)) for old in loop.carries]
        condition = loop.condition and self.new(loop.condition)
        with self.builder.loop(spans, carries, kind=loop.kind, condition=condition):
            self.block(loop.body)
            for old, carry in zip(loop.carries, carries, strict=True):
                carry.following = self.new(old.following)
