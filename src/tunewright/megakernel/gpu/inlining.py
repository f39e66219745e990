"""Writes a routine into the ring program: it reads its arguments, and runs a share of its tiles."""

from __future__ import annotations

from dataclasses import replace

from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import BOOL, INT64
from tunewright.ir.nodes import Array, Axis, Fail, Span, Store, Value
from tunewright.megakernel.gpu import layout
from tunewright.megakernel.gpu.catching import Catching, may_fail
from tunewright.megakernel.gpu.layout import WORD
from tunewright.megakernel.gpu.routines import MODEST, Argument, Routine
from tunewright.megakernel.gpu.tables import Tables
from tunewright.megakernel.words import Word, when


class Inliner(Catching):
    def __init__(self, builder: Builder, tables: Tables, routine: Routine, slot: Word) -> None:
        source = routine.source
        super().__init__(source.phase.definition)
        self.builder, self._tables, self._slot = builder, tables, slot
        self._routine, self._source, self._limits = routine, source, dict(routine.limits)
        arrays = [each for each in source.parameters if isinstance(each, Array)]
        self._views = tables.heap_views(arrays, self.definition.body)
        self._layouts: dict[tuple[Array, int | None], Value] = {}

    def run_share(self, share: Value) -> Value:
        """Of `n` shares each takes every `n`th tile. Gives whether none of them has failed."""
        build, op = self.builder, self.builder.pointwise
        for number, cell in enumerate(self._source.cells):
            self._read(number, cell)
        loop, body = self._source.phase.loop, self.definition.body
        if not loop:
            return self.attempt(body)[0]
        self.block(body[:-1])
        first = len(self._source.cells)
        counts = [
            self._tables.argument(self._slot, first + n, WORD) for n in range(len(loop.spans))
        ]
        tiles = self._tables.field(self._slot, layout.TILES).value
        shares = self._tables.field(self._slot, layout.SHARES).value
        going, sound = (build.carry(build.constant(True, BOOL)) for _ in range(2))
        tile = build.carry(share)
        with build.loop((), [going, sound, tile], kind="while", condition=going.current):
            rest = tile.current
            for span, count in reversed(list(zip(loop.spans, counts, strict=True))):
                self._enter(span, rest if span is loop.spans[0] else op("fmod", rest, count))
                rest = op("floor_divide", rest, count)
            sound.following = self.attempt(loop.body)[0]
            has_more = op("less", tile.current, op("subtract", tiles, shares))
            going.following = op("bitwise_and", sound.following, has_more)
            tile.following = op("add", tile.current, shares)
        return sound.final if may_fail(loop.body) else sound.initial

    def _read(self, number: int, cell: Argument) -> None:
        build, parameter = self.builder, self._source.parameters[cell.parameter]
        is_array = isinstance(parameter, Array)
        dtype = INT64 if is_array else parameter.dtype
        if parameter in self._routine.modest or (is_array and self._source.narrow):
            value = build.cast(self._tables.argument(self._slot, number, WORD), INT64)
        else:
            value = self._tables.argument(self._slot, number, dtype)
        if (unit := self._routine.unit(cell)) > 1:
            value = build.pointwise("multiply", value, unit)
        if isinstance(parameter, Array):
            self._layouts[parameter, cell.dimension] = value
        elif parameter in self._routine.modest:
            self.values[parameter] = self._modest(value, parameter in self._source.extents)
        else:
            self.values[parameter] = value

    def _modest(self, value: Value, is_natural: bool) -> Value:
        """The same number, in a form from which the back end can tell its range."""
        op = self.builder.pointwise
        return op("minimum", op("maximum", value, 0 if is_natural else -MODEST), MODEST)

    def _enter(self, span: Span, number: Value) -> None:
        build, op, size = self.builder, self.builder.pointwise, span.size or 1
        start = op("add", self.new(span.begin), op("multiply", build.cast(number, INT64), size))
        if self._source.narrow and all(map(self._is_modest, (span.begin, span.end))):
            start = self._modest(build.cast(build.cast(start, WORD), INT64), span.begin.known == 0)
        self.values[span.start] = start
        if span.axis.static is None:
            left = op("subtract", self.new(span.end), start)
            self.values[span.axis.length] = op("minimum", left, size)

    def _is_modest(self, value: Value) -> bool:
        return value in self._routine.modest if value.known is None else abs(value.known) <= MODEST

    def new_axes(self, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        fresh = super().new_axes(axes)
        for old, axis in zip(axes, fresh, strict=True):
            axis.limit = axis.limit or self._limits.get(old.length)
        return fresh

    def value(self, value: Value) -> Value:
        if value.op == "load":
            indices = self._indices(value.attribute, value.indices)
            mask = value.mask and self.new(value.mask)
            return self.builder.load(self._views[value.attribute], indices, mask=mask)
        fresh = super().value(value)
        is_slice = value.op == "minimum" and not self._source.extents.isdisjoint(value.operands)
        if is_slice and value in self._source.open_lengths:
            return self.builder.pointwise("minimum", fresh, self._routine.longest)
        return fresh

    def renewed(self, store: Store) -> Store:
        indices = self._indices(store.array, store.indices)
        view = self._views[store.array]
        return replace(super().renewed(store), array=view, indices=indices, site="")

    def _indices(self, array: Array, indices: tuple[Value, ...]) -> tuple[Value, ...]:
        own = [self.new(index) for index in indices]
        for dimension, index in enumerate(own):
            if stride := self._layouts.get((array, dimension)):
                own[dimension] = self.builder.pointwise("multiply", index, stride)
        return self._layouts[array, None], *own

    def report(self, failure: Fail) -> None:
        """The first share to fail is the one that is heard."""
        build, tables, slot = self.builder, self._tables, self._slot
        stamp = tables.field(slot, layout.STAMP)
        blamed = tables.shared("progress", slot, layout.BLAME).atomic("exchange", stamp)
        with when(blamed.differs(stamp)):
            words = [build.constant(self._source.phase.messages[failure])]
            for operand in failure.operands:
                wide = build.cast(self.new(operand), INT64)
                words += [wide, build.pointwise("right_shift", wide, 32)]
            for position, word in enumerate(words, layout.MESSAGE):
                tables.shared("outcomes", slot, position).write(Word(build, word))
