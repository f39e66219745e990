"""Turns rolled axes into loops over chunks. Guarantees that every axis left has a limit.

A statement along a rolled axis gets a loop of its own, in which its operands are computed again
or read from scratch. A loop whose chunks are independent has the kind `parallel`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from tunewright.backends.triton.schedule.blocks import Blocks
from tunewright.backends.triton.schedule.locating import is_same, locates
from tunewright.backends.triton.schedule.scratch import Scratch, check_bounded, make_scratch
from tunewright.backends.triton.schedule.spills import values_to_spill
from tunewright.ir.analysis import ancestors, reduction_name
from tunewright.ir.nodes import Axis, Block, Carry, Definition, Loop, Span, Store, Value
from tunewright.ir.ops import REDUCTIONS
from tunewright.ir.passes.dead_values import remove_dead_values
from tunewright.ir.rewriter import Rewriter

Chunks: TypeAlias = dict[Axis, Span]
"""The open loop of each rolled axis."""


def roll_axes(definition: Definition, blocks: Blocks) -> tuple[Definition, list[Scratch]]:
    roller = _Roller(definition, blocks)
    return remove_dead_values(roller.run()), roller.scratch


class _Roller(Rewriter):
    def __init__(self, definition: Definition, blocks: Blocks) -> None:
        super().__init__(definition)
        self.scratch: list[Scratch] = []
        self._blocks = blocks
        self._spilled = values_to_spill(definition.body, blocks)
        self._homes: dict[Value, Scratch] = {}
        self._computed: dict[tuple[Value | Span, ...], Value] = {}

    def new_axes(self, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        fresh = super().new_axes(axes)
        for old, axis in zip(axes, fresh, strict=True):
            if axis.limit is None and old not in self._blocks.rolled:
                axis.limit = self._blocks.sizes[old]
        return fresh

    # Statements

    def block(self, block: Block) -> None:
        for statement in block:
            if not isinstance(statement, Value):
                super().block([statement])
                continue
            if statement in self._spilled:
                self._spill(statement)
            if not self._blocks.rolled_of(statement.axes):
                self.values[statement] = self._compute(statement, {})

    def store(self, store: Store) -> None:
        if not self._blocks.rolled_of(store.axes):
            return super().store(store)
        if store.previous:
            self._homes[store.previous] = self._home_for(store.previous)
        with self._nest(store.axes, store.operands) as chunks:
            get = partial(self._get, chunks=chunks)
            fresh = replace(store, indices=tuple(map(get, store.indices)), value=get(store.value))
            fresh.mask, fresh.expected = (v and get(v) for v in (store.mask, store.expected))
            if store.previous:
                found = self.builder.atomic(fresh)
                self._write(self._homes[store.previous], store.previous.axes, chunks, found)
            else:
                self.builder.effect(fresh)

    def loop(self, loop: Loop) -> None:
        large = [carry for carry in loop.carries if self._blocks.rolled_of(carry.current.axes)]
        small = [carry for carry in loop.carries if carry not in large]
        for old in large:
            home = self._homes[old.current] = self._homes[old.final] = self._home_for(old.current)
            self._copy(old.initial, home, old.current.axes)
        spans = [self.span(old) for old in loop.spans]
        carries = [self.carry(old, self.new(old.initial)) for old in small]
        condition = loop.condition and self.new(loop.condition)
        with self.builder.loop(spans, carries, kind=loop.kind, condition=condition):
            self.block(loop.body)
            self._hand_on(large)
            for old, carry in zip(small, carries, strict=True):
                carry.following = self.new(old.following)

    def _hand_on(self, carries: Sequence[Carry]) -> None:
        """Any next value may need any present one, so all are put aside first."""
        asides = {carry: replace(carry.current) for carry in carries}
        for carry, aside in asides.items():
            self._homes[aside] = self._home_for(aside)
            self._copy(carry.following, self._homes[aside], aside.axes)
        for carry, aside in asides.items():
            self._copy(aside, self._homes[carry.current], aside.axes)

    # Loops over chunks

    def _span(self, axis: Axis) -> Span:
        zero, length = self.builder.constant(0), self.new(axis.length)
        return self.builder.span(axis.name, zero, length, axis.hint, self._blocks.sizes[axis])

    @contextmanager
    def _chunk_loop(
        self, axis: Axis, needed: Sequence[Value], chunks: Chunks, carries: Sequence[Carry] = ()
    ) -> Iterator[Chunks]:
        """What is needed inside and does not change with the axis is computed before the loop."""
        outer = {other: span for other, span in chunks.items() if other is not axis}

        def is_ready(value: Value) -> bool:
            return all(each in outer for each in self._blocks.rolled_of(value.axes))

        for value in ancestors(needed, lambda v: not (is_ready(v) or v in self._homes)):
            if is_ready(value):
                self._get(value, outer)
        span, before = self._span(axis), dict(self._computed)
        with self.builder.loop([span], carries, kind="tiles" if carries else "parallel"):
            yield {**outer, axis: span}
        self._computed = before

    @contextmanager
    def _nest(
        self, axes: Sequence[Axis], needed: Sequence[Value], chunks: Chunks | None = None
    ) -> Iterator[Chunks]:
        rolled = self._blocks.rolled_of(axes)
        if not rolled:
            yield chunks or {}
            return
        with (
            self._chunk_loop(rolled[0], needed, chunks or {}) as outer,
            self._nest(rolled[1:], needed, outer) as inner,
        ):
            yield inner

    # Values

    def _axes_in(self, axes: Sequence[Axis], chunks: Chunks) -> tuple[Axis, ...]:
        return tuple(chunks[a].axis if a in chunks else self.new_axes((a,))[0] for a in axes)

    def _coordinates(self, axis: Axis, chunks: Chunks) -> Value:
        if axis in chunks:
            return self.builder.coordinates(chunks[axis])
        return self.builder.iota(self.new_axes((axis,))[0])

    def _get(self, value: Value, chunks: Chunks) -> Value:
        """The value's present chunk."""
        rolled_of = self._blocks.rolled_of
        if not rolled_of(value.axes):
            return self.new(value)

        def key(part: Value) -> tuple[Value | Span, ...]:
            return (part, *(chunks[axis] for axis in rolled_of(part.axes)))

        def is_missing(part: Value) -> bool:
            return bool(rolled_of(part.axes)) and key(part) not in self._computed

        def needs_operands(part: Value) -> bool:
            return is_missing(part) and part not in self._homes and not rolled_of(part.over)

        for part in filter(is_missing, ancestors([value], needs_operands)):
            chunk = self._compute(part, chunks)
            self._computed[key(part)] = chunk
        return self._computed[key(value)]

    def _compute(self, value: Value, chunks: Chunks) -> Value:
        build = self.builder
        if home := self._homes.get(value):
            coordinates = [self._coordinates(axis, chunks) for axis in value.axes]
            return build.load(home.array, [home.position(build, coordinates)])
        if value.op == "iota":
            return self._coordinates(value.axes[0], chunks)
        if rolled := self._blocks.rolled_of(value.over):
            if locates(value):
                return self._locate(value, chunks)
            return self._reduce(value, rolled, chunks, self._identity(value, chunks))
        return self._apply(value, chunks)

    def _apply(self, value: Value, chunks: Chunks) -> Value:
        operands = tuple(self._get(operand, chunks) for operand in value.operands)
        axes, over = self._axes_in(value.axes, chunks), self._axes_in(value.over, chunks)
        attribute = value.attribute
        if value.op == "scan":
            attribute = attribute[0], *self._axes_in([attribute[1]], chunks)
        elif value.op == "rename":  # It goes by position, and its operand's order may be new.
            names = dict(zip(self._axes_in(value.operands[0].axes, chunks), axes, strict=True))
            axes = tuple(names[axis] for axis in operands[0].axes)
        fresh = replace(value, operands=operands, axes=axes, over=over, attribute=attribute)
        return self.builder.add(fresh)

    def _identity(self, value: Value, chunks: Chunks) -> Value:
        dtype = value.operands[0].dtype
        identity = self.builder.constant(REDUCTIONS[reduction_name(value)].identity(dtype), dtype)
        return self.builder.broadcast(identity, self._axes_in(value.axes, chunks))

    def _reduce(self, value: Value, axes: Sequence[Axis], chunks: Chunks, total: Value) -> Value:
        if not axes:
            combine = REDUCTIONS[reduction_name(value)].combine
            return self.builder.pointwise(combine, total, self._apply(value, chunks))
        carry = self.builder.carry(total)
        with self._chunk_loop(axes[0], value.operands, chunks, [carry]) as inner:
            carry.following = self._reduce(value, axes[1:], inner, carry.current)
        return carry.final

    def _locate(self, value: Value, chunks: Chunks) -> Value:
        build, (axis,), combine = self.builder, value.over, REDUCTIONS[value.attribute].combine
        best = build.carry(self._identity(value, chunks))
        position = build.carry(build.broadcast(build.constant(0), best.initial.axes))
        with self._chunk_loop(axis, value.operands, chunks, [best, position]) as inner:
            here = build.reduce(combine, self._get(value.operands[0], inner), [inner[axis].axis])
            found = build.pointwise("add", inner[axis].start, self._apply(value, inner))
            best.following = build.pointwise(combine, best.current, here)
            stays = is_same(build, best.following, best.current)
            position.following = build.pointwise("where", stays, position.current, found)
        return position.final

    # Scratch

    def _home_for(self, value: Value) -> Scratch:
        if self._blocks.rolled_of(value.axes):
            check_bounded(value.axes, self.definition.body, self.definition.name)
        self.scratch.append(make_scratch(self.builder, value.dtype, self.new_axes(value.axes)))
        return self.scratch[-1]

    def _write(self, home: Scratch, axes: Sequence[Axis], chunks: Chunks, chunk: Value) -> None:
        coordinates = [self._coordinates(axis, chunks) for axis in axes]
        self.builder.store(home.array, [home.position(self.builder, coordinates)], chunk)

    def _copy(self, value: Value, home: Scratch, axes: Sequence[Axis]) -> None:
        with self._nest(axes, [value]) as chunks:
            self._write(home, axes, chunks, self._get(value, chunks))

    def _spill(self, value: Value) -> None:
        source = value.operands[0] if value.op == "rename" else value
        home = self._home_for(source)
        if value.op == "scan":
            self._scan(value, partial(self._write, home, value.axes))
        else:
            self._copy(source, home, source.axes)
        self._homes[value] = home

    def _scan(self, value: Value, write: Callable[[Chunks, Value], None]) -> None:
        build, (name, along), dtype = self.builder, value.attribute, value.dtype
        reduction, others = REDUCTIONS[name], [axis for axis in value.axes if axis is not along]
        # Only a negative zero leaves both zeros as they are.
        start = build.constant(-0.0 if name == "add" else reduction.identity(dtype), dtype)
        with self._nest(others, value.operands) as outer:
            total = build.carry(build.broadcast(start, self._axes_in(others, outer)))
            with self._chunk_loop(along, value.operands, outer, [total]) as inner:
                partial_results = self._apply(value, inner)
                write(inner, build.pointwise(reduction.combine, total.current, partial_results))
                chunk = build.reduce(name, self._get(value.operands[0], inner), [inner[along].axis])
                total.following = build.pointwise(reduction.combine, total.current, chunk)
