"""Claims about scratch memory: each element has a place of its own, where every access finds it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import z3

from tunewright.backends.cpu.emit.addresses import Addresses
from tunewright.backends.cpu.emit.loops import Point, Position, vector_axis
from tunewright.backends.cpu.emit.scratch import Scratch
from tunewright.backends.cpu.llvm.types import PTR, Reg
from tunewright.backends.cpu.schedule.records import Buffer
from tunewright.ir.nodes import Axis
from tunewright.proofs.claims import Case
from tunewright.proofs.cpu.loops import active_lanes
from tunewright.proofs.cpu.tracing import Counter, TracedFrame
from tunewright.proofs.execution import Execution
from tunewright.proofs.linear import linearised
from tunewright.proofs.terms import Formula, all_equal, every, least, within


class Access(NamedTuple):
    buffer: Buffer
    point: Point
    counters: tuple[Counter, ...]
    pointer: Reg
    stride: Reg
    is_contiguous: bool
    touched: Position
    """The lanes that are moved, which may include padding."""
    across: int = 1
    """For a square block, the neighbours along the last axis that come with each lane."""


class TracedScratch(Scratch):
    """Each buffer starts at address zero."""

    def __init__(
        self, frame: TracedFrame, buffers: list[Buffer], realism: Callable[[], list[Formula]]
    ) -> None:
        super().__init__(frame, frame, buffers, None)
        self._fn, self._realism = frame.fn, realism
        self._pointers = {each: frame.fn.input(lambda: z3.IntVal(0), PTR) for each in buffers}
        self.accesses: list[Access] = []

    def _access(
        self, buffer: Buffer, point: Point, addresses: Addresses
    ) -> tuple[Reg, Reg, int | None, Position]:
        pointer, stride, step, at = super()._access(buffer, point, addresses)
        counters = self._fn.counters
        self.accesses.append(Access(buffer, dict(point), counters, pointer, stride, step == 1, at))
        return pointer, stride, step, at

    def read_turned(
        self, buffer: Buffer, corner: Point, across: Axis, addresses: Addresses
    ) -> list[Reg] | None:
        block = super().read_turned(buffer, corner, across, addresses)
        access = self.accesses.pop()
        self.accesses += [access._replace(across=len(block))] if block else []
        return block

    def _place_of(self, buffer: Buffer, element: Sequence[Formula]) -> Formula:
        offsets = (self._fn.input(lambda at=at: at) for at in element)  # type: ignore[misc]
        point = dict(zip(buffer.axes, map(Position, offsets), strict=True))
        return self._fn.formula(Addresses(self._fn).at(self.address(buffer), point))

    def _room(self, buffer: Buffer, run: Execution) -> list[Formula]:
        """The lengths of its axes, the last with its padding."""
        *outer, last = (run.formula(axis.length) for axis in buffer.axes)
        unit = min(self._padding(buffer), buffer.panel or self._padding(buffer))
        return [*outer, _rounded_up(last, unit)]

    def layout_cases(self, buffer: Buffer, run: Execution) -> Iterator[Case]:
        room, item = self._room(buffer, run), buffer.dtype.itemsize
        first, second = ([z3.Int(f"{x}{n}") for n in range(len(room))] for x in ("one", "other"))
        here, there = self._place_of(buffer, first), self._place_of(buffer, second)
        size = self._fn.formula(self._layouts[buffer].size)
        meet = z3.And(z3.Not(all_equal(first, second)), here < there + item, there < here + item)
        faults = {
            "an element lies outside its buffer": z3.Or(here < 0, here + item > size),
            "two elements share a place": z3.And(every(map(within, second, room)), meet),
        }
        shown = _named(buffer, first) | {"byte": here, "bytes": size}
        for fault, wrong in faults.items():
            violation = z3.And(run.conditions, every(map(within, first, room)), wrong)
            yield from linearised(Case(fault, violation, shown, self._realism))
            shown = shown | _named(buffer, second, "other ")

    def access_cases(self, access: Access, run: Execution) -> list[Case]:
        fn, buffer, item = self._fn, access.buffer, access.buffer.dtype.itemsize
        vector = vector_axis(buffer.axes, access.point) or buffer.axes[-1]
        lane, beside = z3.Ints("lane beside")
        element = [fn.formula(access.point[axis].offset) for axis in buffer.axes]
        byte, touched = fn.formula(access.pointer), active_lanes(fn, access.touched)
        if access.touched.lanes > 1:
            element[buffer.axes.index(vector)] += lane
            byte += lane * (item if access.is_contiguous else fn.formula(access.stride))
        if access.across > 1:
            element[-1], byte = element[-1] + beside, byte + beside * item
        if access.is_contiguous and access.touched.valid:
            # A masked write goes on to the end of a native vector.
            touched = least(_rounded_up(touched, self._padding(buffer)), access.touched.lanes)
        exists = every(map(within, element, (run.formula(axis.length) for axis in buffer.axes)))
        is_padding = z3.Not(lane < active_lanes(fn, access.point[vector]))
        has_room = every(map(within, element, self._room(buffer, run)))
        error = byte - self._place_of(buffer, element)
        if not access.is_contiguous:  # Expanded, the products with the lanes' stride cancel.
            error = z3.simplify(error, som=True)
        wrong = z3.Or(error != 0, z3.Not(has_room), exists == is_padding)
        lanes = z3.And(within(lane, touched), within(beside, access.across))
        violation = z3.And(run.conditions, *fn.facts(access.counters), lanes, wrong)
        shown = _named(buffer, element) | {"byte": byte}
        return linearised(Case("an access misses its place", violation, shown, self._realism))


def _rounded_up(count: Formula, unit: int) -> Formula:
    return (count + unit - 1) / unit * unit


def _named(buffer: Buffer, element: Sequence[Formula], prefix: str = "") -> dict[str, Formula]:
    return {
        f"{prefix}{axis.name} in tile": at for axis, at in zip(buffer.axes, element, strict=True)
    }
