"""The base of passes: it copies a definition through the builder, and a pass overrides a part."""

from __future__ import annotations

from dataclasses import replace

from tunewright.ir.builder import Builder
from tunewright.ir.nodes import Axis, Block, Definition, Loop, Span, Store, Value


class Rewriter:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.builder = Builder(definition.name)
        self.builder.parameters = list(definition.parameters)
        self.values: dict[Value, Value] = {}
        self.axes: dict[Axis, Axis] = {}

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
                self.axes[axis] = replace(axis, length=self.new(axis.length))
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

    def value(self, value: Value) -> Value:
        operands = tuple(map(self.new, value.operands))
        axes, over = self.new_axes(value.axes), self.new_axes(value.over)
        return self.builder.add(replace(value, operands=operands, axes=axes, over=over))

    def store(self, store: Store) -> None:
        indices = [self.new(index) for index in store.indices]
        self.builder.store(store.array, indices, self.new(store.value), store.location)

    def tile_size(self, span: Span) -> int | None:
        return span.size

    def loop(self, loop: Loop) -> None:
        spans = []
        for old in loop.spans:
            begin, end = self.new(old.begin), self.new(old.end)
            exact = old.size is not None and old.axis.static == old.size
            span = self.builder.span(
                old.axis.name, begin, end, old.hint, self.tile_size(old), exact=exact
            )
            span.tuned = old.tuned
            self.axes[old.axis] = span.axis
            self.values[old.start], self.values[old.axis.length] = span.start, span.axis.length
            spans.append(span)
        carries = [self.builder.carry(self.new(old.initial)) for old in loop.carries]
        for before, carry in zip(loop.carries, carries, strict=True):
            self.values[before.current], self.values[before.final] = carry.current, carry.final
        with self.builder.loop(spans, carries, parallel=loop.parallel):
            self.block(loop.body)
            for before, carry in zip(loop.carries, carries, strict=True):
                carry.following = self.new(before.following)
