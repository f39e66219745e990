"""Places a parallel loop's buffers in its threads' scratch memory, and reads and writes them."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

from tunewright.backends.cpu.emit.addresses import Address, Addresses, Term
from tunewright.backends.cpu.emit.frame import WORD, Frame, from_memory, memory_type, to_memory
from tunewright.backends.cpu.emit.lanes import load_lanes, load_square, store_lanes
from tunewright.backends.cpu.emit.loops import Point, Position, vector_axis
from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import I1, I8, I32, I64, VOID, Reg, constant
from tunewright.backends.cpu.schedule.records import Buffer
from tunewright.backends.cpu.schedule.reuse import TAG_SLOTS
from tunewright.ir.nodes import Axis

LINE = 64
_TOO_LARGE = 1 << 52
"""Sizes stop here, where no allocation succeeds, so that they cannot wrap to a small one."""
_REGISTER_BYTES = 512
"""A buffer this small goes on the stack, from where LLVM may move it to registers."""

Size = Reg | int


class _Layout(NamedTuple):
    strides: list[Size]
    panel_stride: Size
    size: Size


def _times(fn: Function, a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return min(a * b, _TOO_LARGE)
    product = fn.call("llvm.umul.fix.sat.i64", I64, *fn.unify(a, b), constant(0, I32))
    return fn.intrinsic("umin", product, _TOO_LARGE)


def _round_up(fn: Function, size: Size, multiple: int) -> Size:
    if isinstance(size, int):
        return (size + multiple - 1) & -multiple
    return fn.binary("and", fn.add(size, multiple - 1), -multiple)


def _layout(frame: Frame, buffer: Buffer) -> _Layout:
    fn, item = frame.fn, buffer.dtype.itemsize
    *outer, inner = [axis.limit or frame.scalar(axis.length) for axis in buffer.axes]
    lanes = frame.job.target.vector_bytes // item
    row = _times(fn, buffer.panel or _round_up(fn, inner, lanes), item)
    if outer and not buffer.panel and buffer.axes[-1].hint * item >= 1024:
        # An odd number of lines keeps the rows out of each other's cache sets.
        row = _round_up(fn, row, LINE)
        row = row | LINE if isinstance(row, int) else fn.binary("or", row, LINE)
    strides: list[Size] = [item]
    size = row
    for capacity in reversed(outer):
        strides.insert(0, size)
        size = _times(fn, size, capacity)
    panel_stride = size
    if buffer.panel:
        padded = _round_up(fn, inner, buffer.panel)
        shift = int(math.log2(buffer.panel))
        panels = padded >> shift if isinstance(padded, int) else fn.binary("lshr", padded, shift)
        size = _times(fn, size, panels)
    return _Layout(strides, panel_stride, _round_up(fn, size, LINE))


class Scratch:
    """Layouts are worked out in the caller, which must know the total, and handed to the body."""

    def __init__(
        self, caller: Frame, body: Frame, buffers: list[Buffer], outer: Scratch | None
    ) -> None:
        self._body = body
        self._outer = outer
        self._layouts = {buffer: _layout(caller, buffer) for buffer in buffers}
        self._starts: dict[Buffer, Reg] = {}
        self._pointers: dict[Buffer, Reg] = {}
        self.size: Reg | None = None
        for buffer, (_, _, size) in self._layouts.items():
            if isinstance(size, int) and size <= _REGISTER_BYTES and not buffer.outlives_group:
                self._pointers[buffer] = self._on_stack(size)
            else:
                self._starts[buffer] = self.size or constant(TAG_SLOTS * WORD, I64)
                self.size = caller.fn.add(self._starts[buffer], size)

    def place(self, base: Reg) -> None:
        """Must come before any use, with `size` bytes."""
        self._base = base
        for buffer, start in self._starts.items():
            self._pointers[buffer] = self._body.fn.offset(base, self._body.capture(start))

    def _find(self, buffer: Buffer) -> tuple[Reg, _Layout]:
        if self._outer is None or buffer in self._layouts:
            return self._pointers[buffer], self._layouts[buffer]
        pointer, layout = self._outer._find(buffer)
        return self._body.capture(pointer), layout

    def _on_stack(self, size: int) -> Reg:
        fn = self._body.fn
        pointer = fn.allocate(f"[{size} x i8]", LINE)
        with fn.in_prologue():
            # Padding lanes are read, and LLVM may make anything of a read of unwritten stack.
            # It would split a store of the whole array into one for each byte.
            fill = constant(0, I8), constant(size, I64), constant(0, I1)
            fn.call("llvm.memset.inline.p0.i64", VOID, pointer, *fill)
        return pointer

    def tag(self, slot: int) -> Reg:
        return self._body.fn.offset(self._base, WORD * slot)

    def _size(self, size: Size) -> Reg:
        return constant(size, I64) if isinstance(size, int) else self._body.capture(size)

    def address(self, buffer: Buffer) -> Address:
        fn, (base, layout) = self._body.fn, self._find(buffer)

        def bytes_at(axis: Axis, stride: Size, point: Point) -> Reg:
            offset = point[axis].offset
            if not buffer.panel or axis is not buffer.axes[-1]:
                return fn.mul(offset, self._size(stride))
            panel = fn.binary("lshr", offset, int(math.log2(buffer.panel)))
            within = fn.mul(fn.binary("and", offset, buffer.panel - 1), stride)
            return fn.add(fn.mul(panel, self._size(layout.panel_stride)), within)

        pairs = zip(buffer.axes, layout.strides, strict=True)
        return Address(buffer, base, [Term((a,), partial(bytes_at, a, s)) for a, s in pairs])

    def _access(
        self, buffer: Buffer, point: Point, addresses: Addresses
    ) -> tuple[Reg, Reg, int | None, Position]:
        """The first lane's address, the lanes' stride in bytes and in elements, and the lanes."""
        pointer, layout = addresses.at(self.address(buffer), point), self._find(buffer)[1]
        vector = vector_axis(buffer.axes, point) or buffer.axes[-1]
        stride = self._size(layout.strides[buffer.axes.index(vector)])
        at = point[vector]
        if vector is not buffer.axes[-1]:
            return pointer, stride, None, at
        padded = at.lanes <= self._padding(buffer)
        return pointer, stride, 1, Position(at.offset, at.lanes) if padded else at

    def _padding(self, buffer: Buffer) -> int:
        """Rows are padded to a multiple of this many elements."""
        return self._body.job.target.vector_bytes // buffer.dtype.itemsize

    def read(self, buffer: Buffer, point: Point, addresses: Addresses) -> Reg:
        fn, axis = self._body.fn, buffer.axes[-1]
        at = point[axis]
        if buffer.panel and at.lanes > buffer.panel:
            half = at.lanes // 2
            # The upper half of a tail may lie past the last panel; the lower stands in for it.
            upper = (
                fn.select(fn.compare("sgt", at.valid, half), constant(half, I64), 0)
                if at.valid
                else half
            )
            valid = at.valid and fn.sub(at.valid, upper)
            halves = (
                Position(at.offset, half, at.valid),
                Position(fn.add(at.offset, upper), half, valid),
            )
            low, high = (self.read(buffer, {**point, axis: part}, addresses) for part in halves)
            return fn.shuffle(low, high, range(at.lanes))
        target, element = self._body.job.target, memory_type(buffer.dtype)
        loaded = load_lanes(fn, target, element, *self._access(buffer, point, addresses))
        return from_memory(fn, loaded, buffer.dtype)

    def read_turned(
        self, buffer: Buffer, corner: Point, across: Axis, addresses: Addresses
    ) -> list[Reg] | None:
        """A square block as one vector for each step across, if it is contiguous that way."""
        first, stride, _, at = self._access(buffer, corner, addresses)
        if buffer.axes[-1] is not across or 0 < buffer.panel < at.lanes:
            return None
        columns = load_square(self._body.fn, memory_type(buffer.dtype), first, stride, at)
        return [from_memory(self._body.fn, column, buffer.dtype) for column in columns]

    def write(self, buffer: Buffer, point: Point, value: Reg, addresses: Addresses) -> None:
        fn = self._body.fn
        pointer, stride, step, at = self._access(buffer, point, addresses)
        if at.valid and step == 1:
            # Narrower readers load the padding, and stale subnormals there would slow them.
            padding = self._padding(buffer)
            filled = fn.binary("and", fn.add(at.valid, padding - 1), -padding)
            at = Position(at.offset, at.lanes, filled)
        vector = fn.splat(to_memory(fn, value), at.lanes)
        store_lanes(fn, self._body.job.target, vector, pointer, stride, step, at)
