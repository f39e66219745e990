"""The loop over one axis: whole steps first, then a masked tail."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tunewright.backends.cpu.emit.frame import Frame
from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import I1, I32, I64, Reg, Type, constant, constant_vector
from tunewright.backends.cpu.schedule.records import Level
from tunewright.ir.nodes import Axis


class Position(NamedTuple):
    """One element of an axis, or a vector of neighbours."""

    offset: Reg
    lanes: int = 1
    valid: Reg | None = None
    """In a tail, how many lanes lie inside the axis: at least one, and at most all."""
    ready_mask: Reg | None = None

    def mask(self, fn: Function) -> Reg:
        assert self.valid is not None
        if self.ready_mask:
            return self.ready_mask
        lanes = constant_vector(range(self.lanes), I32)
        return fn.compare("slt", lanes, fn.cast("trunc", self.valid, I32))


Point = dict[Axis, Position]


def vector_axis(axes: tuple[Axis, ...], point: Point) -> Axis | None:
    return next((axis for axis in axes if point[axis].lanes > 1), None)


def lane_counts(level: Level) -> list[int]:
    """The widths that the level's steps come in."""
    length = level.axis.static
    whole = not level.all_tails and (length is None or length >= level.lanes)
    tail = length is None or length % level.lanes or not whole
    return list(dict.fromkeys([level.lanes] * whole + [level.tail_lanes] * bool(tail)))


def steps(
    frame: Frame, level: Level, after_block: Callable[[], None] | None = None
) -> Iterator[list[Position]]:
    """Writes the loops, and yields the positions in flight wherever their body belongs."""
    fn, static, length = frame.fn, level.axis.static, frame.scalar(level.axis.length)
    if level.lanes > 1:
        yield from _vector_steps(frame, level, length, after_block)
    elif level.exact:
        whole = fn.binary("and", length, -level.copies)
        with fn.loop(0, whole, level.copies) as first:
            yield [Position(fn.binary("add nsw", first, copy)) for copy in range(level.copies)]
        with fn.loop(whole, length) as offset:
            yield [Position(offset)]
    elif level.spread:
        part = fn.binary("udiv", fn.add(length, level.copies - 1), level.copies)
        with fn.loop(0, part) as first:
            others = [fn.add(first, fn.mul(part, copy)) for copy in range(1, level.copies)]
            # Copies past the end repeat this step's first, so no element is met in two steps.
            others = [fn.select(fn.compare("slt", other, length), other, first) for other in others]
            yield [Position(offset) for offset in [first, *others]]
    elif static is not None and 0 < static <= level.copies:
        yield [Position(constant(offset, I64)) for offset in range(static)]
    else:
        ragged = static is None or static % level.copies
        for first in _count(fn, length, level.copies, level.sum_block, after_block):
            offsets = [fn.binary("add nsw", first, copy) for copy in range(1, level.copies)]
            if ragged and offsets:
                # Copies past the end repeat the last element, which needs no code of its own.
                last = fn.sub(length, 1)
                offsets = [fn.intrinsic("smin", offset, last) for offset in offsets]
            yield [Position(offset) for offset in [first, *offsets]]


def _count(
    fn: Function, stop: Reg, step: int, block: int, after_block: Callable[[], None] | None
) -> Iterator[Reg]:
    if not block or not after_block:
        with fn.loop(0, stop, step) as offset:
            yield offset
        return
    with fn.loop(0, stop, step * block) as first:
        with fn.loop(
            first, fn.intrinsic("smin", fn.add(first, step * block), stop), step
        ) as offset:
            yield offset
        after_block()


def _vector_steps(
    frame: Frame, level: Level, length: Reg, after_block: Callable[[], None] | None
) -> Iterator[list[Position]]:
    fn, lanes, tail, static = frame.fn, level.lanes, level.tail_lanes, level.axis.static
    whole = fn.binary("and", length, -lanes)
    if level.all_tails:
        whole = constant(0, I64)
    elif static is not None and lanes <= static < 2 * lanes:
        yield [Position(constant(0, I64), lanes)]
    elif static is None or static >= lanes:
        for offset in _count(fn, whole, lanes, level.sum_block, after_block):
            yield [Position(offset, lanes)]
    if static is None:
        with fn.loop(whole, length, tail) as offset:
            left = fn.intrinsic("smin", fn.sub(length, offset), tail)
            in_register = frame.job.target.has_mask_registers and tail <= I64.bits
            yield [Position(offset, tail, left, _low_bits(fn, left, tail) if in_register else None)]
        return
    for start in range(static - static % lanes, static, tail):
        valid = constant(static - start, I64) if static - start < tail else None
        yield [Position(constant(start, I64), tail, valid)]


def _low_bits(fn: Function, count: Reg, lanes: int) -> Reg:
    """A tail's mask. LLVM would repeat a comparison inside each loop that uses its result."""
    bits = fn.binary("lshr", -1, fn.sub(I64.bits, count))
    return fn.bitcast(fn.cast("trunc", bits, Type(f"i{lanes}")), I1.times(lanes))
