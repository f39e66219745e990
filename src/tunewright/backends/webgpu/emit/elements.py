"""Computes an element of a tile where it is needed, once, and outside the loops that it can be."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

from tunewright.backends.webgpu.emit.accumulators import Accumulator, Cascade, cascade_levels
from tunewright.backends.webgpu.emit.buffers import Buffers
from tunewright.backends.webgpu.emit.code import scaled, summed
from tunewright.backends.webgpu.emit.frame import At, Frame
from tunewright.backends.webgpu.emit.loops import copies, shares
from tunewright.backends.webgpu.schedule.records import Spread
from tunewright.backends.webgpu.schedule.spreads import unrolled_terms
from tunewright.ir.analysis import ancestors
from tunewright.ir.dtypes import BOOL, INT32, DType
from tunewright.ir.nodes import Array, Value


class Elements:
    def __init__(self, frame: Frame, buffers: Buffers) -> None:
        self._frame, self._buffers = frame, buffers
        self._code, self._homes = frame.code, frame.schedule.homes

    def get(self, value: Value, at: At, dtype: DType) -> str:
        if not value.axes:
            return self._frame.scalar(value, dtype)
        for part in ancestors([value], lambda part: self._needs_operands(part, at)):
            if part.axes and not self._code.recall(_key(part, at)):
                depth = max(self._frame.floor, *(at[axis].depth for axis in part.axes))
                with self._code.hoisted(depth):
                    self.provide(part, at, self._fetch(part, at))
        text = self._code.recall(_key(value, at))
        assert text
        return self._frame.convert(text, value, dtype)

    def provide(self, value: Value, at: At, text: str) -> None:
        self._code.remember(_key(value, at), text)

    def offset(self, array: Array, indices: Sequence[Value], at: At) -> str:
        return self._frame.interface.offset(array, [self.get(i, at, INT32) for i in indices])

    def _needs_operands(self, value: Value, at: At) -> bool:
        is_plain = bool(value.axes) and not value.over and value.op != "rename"
        return is_plain and value not in self._homes and not self._code.recall(_key(value, at))

    def _fetch(self, value: Value, at: At) -> str:
        if value in self._homes:
            return self._code.let("kept", self._buffers.read(self._homes[value], at))
        return self.compute(value, at)

    def compute(self, value: Value, at: At) -> str:
        """From its operands, even if it has a home. The result has the dtype that holds it."""
        frame, held = self._frame, self._frame.widths.held(value)
        match value.op:
            case "iota":
                text = at[value.axes[0]].text
                return text if text.isidentifier() else self._code.let("iota", f"i32({text})")
            case "broadcast":
                return self._named(value, self.get(value.operands[0], at, held))
            case "rename":
                pairs = zip(value.operands[0].axes, value.axes, strict=True)
                return self.get(value.operands[0], {old: at[new] for old, new in pairs}, held)
            case "load":
                return self._load(value, at)
            case "reduce" | "dot":
                unrolled = unrolled_terms(value)
                alone = Spread({axis: 1 for axis in value.over if axis not in unrolled}, unrolled)
                accumulator = Accumulator(frame, value)
                self.accumulate(value, [accumulator], [at], alone)
                return self.result_of(value, accumulator)
        dtype = frame.widths.computed(value)
        operands = [
            self.get(operand, at, BOOL if operand.dtype == BOOL else dtype)
            for operand in value.operands
        ]
        if value.op == "cast":
            return self._named(value, frame.scalars.cast(operands[0], dtype, held))
        text = frame.scalars.pointwise(value.op, dtype, operands)
        return self._named(value, text if held == BOOL else frame.scalars.cast(text, dtype, held))

    def _named(self, value: Value, text: str) -> str:
        return text if text.isidentifier() else self._code.let(value.op, text)

    def _load(self, load: Value, at: At) -> str:
        frame, array = self._frame, load.attribute
        if array in frame.written:
            frame.barriers.reads(array)
        text = frame.interface.load(array, self.offset(array, load.indices, at))
        if not load.mask:
            return self._code.let(f"from {array.name}", text)
        mask = self.get(load.mask, at, BOOL)
        name = self._code.var(f"from {array.name}", frame.type_of(load))
        self._code.line(f"if {mask} {{ {name} = {text}; }}")
        return name

    def result_of(self, value: Value, accumulator: Accumulator) -> str:
        held = self._frame.widths.held(value)
        return self._frame.scalars.cast(accumulator.result, accumulator.dtypes[-1], held)

    def accumulate(
        self,
        reduction: Value,
        accumulators: Sequence[Accumulator],
        results: Sequence[At],
        spread: Spread,
    ) -> None:
        """Gathers this invocation's share of the terms, for several results in one loop."""
        frame = self._frame
        looped = [axis for axis in spread.lanes if axis in reduction.over]
        unrolled = [axis for axis in reduction.over if axis not in looped]
        trips = [axis.limit and -(-axis.limit // spread.lanes[axis]) for axis in looped]
        most = None if None in trips else math.prod(filter(None, trips))
        cascade = Cascade(frame, accumulators, cascade_levels(most))
        with shares(frame, spread, looped, frame.team) as inner:
            for accumulator, result in zip(accumulators, results, strict=True):
                for at in copies(frame, {**result, **inner}, unrolled):
                    self._add_term(reduction, accumulator, at)
            cascade.tick()
        cascade.settle()

    def _add_term(self, reduction: Value, accumulator: Accumulator, at: At) -> None:
        term = [self.get(operand, at, accumulator.dtype) for operand in reduction.operands]
        if reduction.op == "dot":
            return accumulator.add_product(*term)
        if len(accumulator.state) > 1:
            place = "0"
            for axis in reduction.over:
                place = summed(scaled(place, self._frame.length(axis)), at[axis].text)
            term.append(place)
        accumulator.merge(term)


def _key(value: Value, at: At) -> Hashable:
    return value, *(at[axis].text for axis in value.axes)
