"""Loads from and stores to the kernel's arrays. Nothing is assumed about their alignment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tunewright.backends.cpu.emit import lanes
from tunewright.backends.cpu.emit.addresses import Address, Addresses, Term
from tunewright.backends.cpu.emit.frame import Frame, from_memory, memory_type, to_memory
from tunewright.backends.cpu.emit.loops import Point, vector_axis
from tunewright.backends.cpu.llvm.types import I64, Reg, Type, constant
from tunewright.backends.cpu.schedule.records import Nest
from tunewright.ir.analysis import element_stride
from tunewright.ir.nodes import Array, Axis, Store, Value


class ArrayAccess:
    def __init__(self, frame: Frame, evaluate: Callable[[Value, Point], Reg], nest: Nest) -> None:
        self._frame = frame
        self._fn = frame.fn
        self._evaluate = evaluate
        self._prefetched = {load for load, last in frame.job.prefetchers.items() if last is nest}

    def _offset(self, array: Array, indices: Sequence[Value], point: Point, type: Type) -> Reg:
        fn, total = self._fn, constant(0, type)
        for dimension, index in enumerate(indices):
            position = fn.cast("trunc", self._evaluate(index, point), type)
            stride = fn.cast("trunc", self._frame.byte_stride(array, dimension), type)
            total = fn.add(total, fn.mul(position, stride))
        return total

    def address(self, array: Array, indices: tuple[Value, ...]) -> Address:
        def bytes_at(dimension: int, point: Point) -> Reg:
            index = self._evaluate(indices[dimension], point)
            return self._fn.mul(index, self._frame.byte_stride(array, dimension))

        terms = [Term(index.axes, partial(bytes_at, n)) for n, index in enumerate(indices)]
        return Address((array, indices), self._frame.data(array), terms)

    def _lane_stride(self, array: Array, indices: Sequence[Value], vector: Axis) -> Reg | None:
        """The bytes between lanes, if they are evenly spaced."""
        total = constant(0, I64)
        for dimension, index in enumerate(indices):
            step = index.slope(vector)
            if step is None:
                return None
            if step:
                stride = self._frame.byte_stride(array, dimension)
                total = self._fn.add(total, self._fn.mul(stride, step))
        return total

    def _lane_offsets(
        self, array: Array, indices: Sequence[Value], point: Point, count: int
    ) -> Reg:
        offsets = self._offset(array, indices, point, self._frame.job.offset_type)
        return self._fn.splat(offsets, count)

    def _prefetch(self, load: Value, pointer: Reg, at: Position, vector: Axis) -> None:
        """Asks for the same columns of a later row. A prefetch past the array's end is harmless."""
        rows = [axis for index in load.operands for axis in index.axes if axis is not vector]
        stride = rows and self._lane_stride(load.attribute, load.operands, rows[-1])
        if stride and not at.valid:
            ahead = self._fn.offset(pointer, self._fn.mul(stride, self._frame.job.knobs.prefetch))
            for line in range(0, at.lanes * load.dtype.itemsize, 64):
                lanes.prefetch(self._fn, self._fn.offset(ahead, line))

    def load(self, value: Value, point: Point, addresses: Addresses) -> Reg:
        fn, array, indices = self._fn, value.attribute, value.operands
        element, vector = memory_type(value.dtype), vector_axis(value.axes, point)
        if vector is None:
            loaded = fn.load(element, addresses.at(self.address(array, indices), point))
        elif stride := self._lane_stride(array, indices, vector):
            pointer, step = (
                addresses.at(self.address(array, indices), point),
                element_stride(array, indices, vector),
            )
            target = self._frame.job.target
            if step == 1 and value in self._prefetched:
                self._prefetch(value, pointer, point[vector], vector)
            loaded = lanes.load_lanes(fn, target, element, pointer, stride, step, point[vector])
        else:
            offsets = self._lane_offsets(array, indices, point, point[vector].lanes)
            loaded = lanes.gather(fn, element, self._frame.data(array), offsets, point[vector])
        return from_memory(fn, loaded, value.dtype)

    def load_turned(
        self, load: Value, corner: Point, across: Axis, addresses: Addresses
    ) -> list[Reg] | None:
        """A square block as one vector for each step across, if it is contiguous that way."""
        fn, array, indices = self._fn, load.attribute, load.operands
        vector = vector_axis(load.axes, corner)
        stride = vector and self._lane_stride(array, indices, vector)
        if not vector or not stride or element_stride(array, indices, across) != 1:
            return None
        first, count = addresses.at(self.address(array, indices), corner), corner[vector].lanes
        type = memory_type(load.dtype).times(count)
        rows = [fn.load(type, fn.offset(first, fn.mul(stride, row))) for row in range(count)]
        return [from_memory(fn, column, load.dtype) for column in lanes.transposed(fn, rows)]

    def prepare_store(
        self, store: Store, point: Point, result: Reg, addresses: Addresses
    ) -> Callable[[], None]:
        """Computes the addresses now, and gives the function that writes."""
        fn, job, array, indices = self._fn, self._frame.job, store.array, store.indices
        stored, vector = to_memory(fn, result), vector_axis(store.axes, point)
        if vector is None:
            address = addresses.at(self.address(array, indices), point)
            return lambda: fn.store(stored, address)
        at = point[vector]
        stored = fn.splat(stored, at.lanes)
        stride = self._lane_stride(array, indices, vector)
        if stride is None:
            offsets = self._lane_offsets(array, indices, point, at.lanes)
            return lambda: lanes.scatter(fn, stored, self._frame.data(array), offsets, at)
        pointer, step = (
            addresses.at(self.address(array, indices), point),
            element_stride(array, indices, vector),
        )
        if job.knobs.stream and step == 1 and not at.valid:
            return lambda: lanes.stream_lanes(fn, job.target, stored, pointer)
        return lambda: lanes.store_lanes(fn, job.target, stored, pointer, stride, step, at)
