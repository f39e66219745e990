"""Loads from and stores to the kernel's arrays. Nothing is assumed about their alignment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tunewright.backends.cpu.emit import lanes
from tunewright.backends.cpu.emit.addresses import Address, Addresses, Term
from tunewright.backends.cpu.emit.frame import Frame, from_memory, memory_type, to_memory
from tunewright.backends.cpu.emit.loops import Point, Position, vector_axis
from tunewright.backends.cpu.emit.strided import masked_load, store_interleaved
from tunewright.backends.cpu.llvm.types import I64, Reg, constant, constant_vector
from tunewright.backends.cpu.schedule.records import Level, Nest
from tunewright.ir.analysis import element_stride
from tunewright.ir.nodes import Array, Axis, Store, Value


class ArrayAccess:
    def __init__(self, frame: Frame, evaluate: Callable[[Value, Point], Reg], nest: Nest) -> None:
        self._frame = frame
        self._fn = frame.fn
        self._evaluate = evaluate
        self._prefetched = {load for load, last in frame.job.prefetchers.items() if last is nest}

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
        fn, type = self._fn, self._frame.job.offset_type
        total = constant(0, type.times(count))
        for dimension, index in enumerate(indices):
            position = fn.cast("trunc", self._evaluate(index, point), type)
            stride = fn.cast("trunc", self._frame.byte_stride(array, dimension), type)
            total = fn.add(total, fn.mul(position, stride))
        return total

    def _mask(self, access: Value | Store, point: Point, at: Position) -> Reg | None:
        """The lanes that lie inside the axis, and that the access's own mask leaves on."""
        fn, tail = self._fn, at.mask(self._fn) if at.valid else None
        if not access.mask:
            return tail
        own = fn.splat(self._evaluate(access.mask, point), at.lanes)
        return fn.binary("and", own, tail) if tail else own

    def _prefetch(self, load: Value, pointer: Reg, at: Position, vector: Axis) -> None:
        """Asks for the same columns of a later row. A prefetch past the array's end is harmless."""
        rows = [axis for index in load.indices for axis in index.axes if axis is not vector]
        stride = rows and self._lane_stride(load.attribute, load.indices, rows[-1])
        if stride and not at.valid:
            ahead = self._fn.offset(pointer, self._fn.mul(stride, self._frame.job.knobs.prefetch))
            for line in range(0, at.lanes * load.dtype.itemsize, 64):
                lanes.prefetch(self._fn, self._fn.offset(ahead, line))

    def prefetch_rows(
        self, load: Value, corner: Point, rows: Level, terms: int, addresses: Addresses
    ) -> None:
        """While a tile reads its rows side by side, asks for the next tile's in memory order."""
        fn, array, item = self._fn, load.attribute, load.dtype.itemsize
        stride = self._lane_stride(array, load.indices, rows.axis)
        along = next(axis for axis in load.axes if element_stride(array, load.indices, axis) == 1)
        if stride:
            done = fn.mul(corner[along].offset, (rows.copies - 1) * item)
            ahead = fn.add(fn.mul(stride, rows.copies), done)
            first = fn.offset(addresses.at(self.address(array, load.indices), corner), ahead)
            for line in range(0, rows.copies * terms * item, 64):
                lanes.prefetch(fn, fn.offset(first, line))

    def load(self, load: Value, point: Point, addresses: Addresses) -> Reg:
        return from_memory(self._fn, self._load(load, point, addresses), load.dtype)

    def _load(self, load: Value, point: Point, addresses: Addresses) -> Reg:
        fn, target, array, indices = self._fn, self._frame.job.target, load.attribute, load.indices
        element, vector = memory_type(load.dtype), vector_axis(load.axes, point)
        if vector is None:
            pointer = addresses.at(self.address(array, indices), point)
            mask = self._evaluate(load.mask, point) if load.mask else None
            return fn.load(element, lanes.redirected(fn, pointer, mask))
        at, stride = point[vector], self._lane_stride(array, indices, vector)
        mask = self._mask(load, point, at) if load.mask or not stride else None
        if not stride:
            data = self._frame.data(array)
            offsets = self._lane_offsets(array, indices, point, at.lanes)
            if mask or vector.in_lanes:
                return lanes.gather(fn, element, fn.offset(data, offsets), mask)
            return lanes.gather_singly(fn, element, data, offsets)
        pointer, step = (
            addresses.at(self.address(array, indices), point),
            element_stride(array, indices, vector),
        )
        if not mask:
            if step == 1 and load in self._prefetched:
                self._prefetch(load, pointer, at, vector)
            return lanes.load_lanes(fn, target, element, pointer, stride, step, at)
        if step == 1 and lanes.can_mask(target, element):
            return masked_load(fn, element.times(at.lanes), pointer, mask)
        loaded, some_off = (
            fn.variable(constant(0, element.times(at.lanes))),
            fn.any(fn.invert(mask)),
        )
        pointers = fn.offset(pointer, fn.mul(stride, constant_vector(range(at.lanes), I64)))
        with fn.when(some_off):
            loaded.set(lanes.gather(fn, element, pointers, mask))
        with fn.when(fn.invert(some_off)):
            loaded.set(
                lanes.load_lanes(
                    fn, target, element, pointer, stride, step, at._replace(valid=None)
                )
            )
        return loaded.get()

    def load_turned(
        self, load: Value, corner: Point, across: Axis, addresses: Addresses
    ) -> list[Reg] | None:
        """A square block as one vector for each step across, if it is contiguous that way."""
        fn, array, indices = self._fn, load.attribute, load.indices
        vector = vector_axis(load.axes, corner)
        stride = vector and self._lane_stride(array, indices, vector)
        if load.mask or not vector or not stride or element_stride(array, indices, across) != 1:
            return None
        first = addresses.at(self.address(array, indices), corner)
        columns = lanes.load_square(fn, memory_type(load.dtype), first, stride, corner[vector])
        return [from_memory(fn, column, load.dtype) for column in columns]

    def prepare_interleaved(
        self, store: Store, first: Point, results: Sequence[Reg], addresses: Addresses
    ) -> Callable[[], None]:
        """Like `prepare_store`, for the vectors at all steps of the store's interleaved axis."""
        fn, at = self._fn, max(first.values(), key=lambda position: position.lanes)
        vectors = [fn.splat(to_memory(fn, result), at.lanes) for result in results]
        pointer = addresses.at(self.address(store.array, store.indices), first)
        return partial(store_interleaved, fn, vectors, pointer, at)

    def prepare_store(
        self, store: Store, point: Point, result: Reg, addresses: Addresses
    ) -> Callable[[], None]:
        """Computes the addresses now, and gives the function that writes."""
        fn, job, array, indices = self._fn, self._frame.job, store.array, store.indices
        stored, vector = to_memory(fn, result), vector_axis(store.axes, point)
        if vector is None:
            pointer = addresses.at(self.address(array, indices), point)
            mask = self._evaluate(store.mask, point) if store.mask else None
            return partial(fn.store, stored, lanes.redirected(fn, pointer, mask))
        at, stride = point[vector], self._lane_stride(array, indices, vector)
        stored = fn.splat(stored, at.lanes)
        mask = self._mask(store, point, at) if store.mask or not stride else None
        if not stride:
            offsets = self._lane_offsets(array, indices, point, at.lanes)
            pointers = fn.offset(self._frame.data(array), offsets)
            return partial(lanes.scatter, fn, stored, pointers, mask)
        pointer, step = (
            addresses.at(self.address(array, indices), point),
            element_stride(array, indices, vector),
        )
        if mask:
            return partial(
                lanes.store_some_lanes, fn, job.target, stored, pointer, stride, step, mask
            )
        if job.knobs.stream and step == 1 and not at.valid:
            return partial(lanes.stream_lanes, fn, stored, pointer)
        return partial(lanes.store_lanes, fn, job.target, stored, pointer, stride, step, at)
