"""Writes one loop nest. Each fused value is computed in the outermost loop that binds its axes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

from tunewright.backends.cpu.emit.accumulators import (
    Accumulator,
    BlockedSum,
    Count,
    Locator,
    PairedSum,
)
from tunewright.backends.cpu.emit.addresses import Addresses
from tunewright.backends.cpu.emit.arrays import ArrayAccess
from tunewright.backends.cpu.emit.atomics import update_atomically
from tunewright.backends.cpu.emit.frame import Frame, memory_type
from tunewright.backends.cpu.emit.lanes import can_mask
from tunewright.backends.cpu.emit.loops import Point, Position, lane_counts, steps, vector_axis
from tunewright.backends.cpu.emit.scans import Running
from tunewright.backends.cpu.emit.scratch import Scratch
from tunewright.backends.cpu.llvm.types import I1, Reg, Type, constant, constant_vector
from tunewright.backends.cpu.math import convert, lower_pointwise
from tunewright.backends.cpu.schedule.records import (
    Buffer,
    Fill,
    Level,
    Nest,
    counted_mask,
    interleaved_axis,
    is_short,
)
from tunewright.ir.analysis import ancestors, reduction_name
from tunewright.ir.nodes import PAIRS, Axis, Store, Value
from tunewright.ir.ops import REDUCTIONS


class NestEmitter:
    def __init__(self, frame: Frame, scratch: Scratch, nest: Nest) -> None:
        self._frame = frame
        self._fn = frame.fn
        self._schedule = frame.job.schedule
        self._scratch = scratch
        self._nest = nest
        self._arrays = ArrayAccess(frame, self._value, nest)
        self._bound: dict[Axis, list[Position]] = {}
        self._computed: dict[Hashable, Reg] = {}
        self._addresses = Addresses(frame.fn)
        self._scans: dict[tuple[Position, ...], Running] = {}

    def emit(self) -> None:
        self._run(self._nest.levels, self._nest.roots, self._write_outputs)

    def _write_outputs(self) -> None:
        points = list(self._points(self._nest.outputs[0].axes))
        # Copies may repeat an element, and an output may replace an input: read everything first.
        writes = []
        for point, output in itertools.product(points, self._nest.outputs):
            if not isinstance(output, Store) or not (short := self._interleaved(output, point)):
                writes.append(self._prepare(output, point))
            elif point[short] == self._bound[short][0]:
                parts = [self._value(output.value, {**point, short: p}) for p in self._bound[short]]
                prepare = self._arrays.prepare_interleaved
                writes.append(prepare(output, point, parts, self._addresses))
        for write in writes:
            write()

    def _interleaved(self, store: Store, point: Point) -> Axis | None:
        """A short axis, all of whose steps are in flight and can be stored together."""
        vector = vector_axis(store.axes, point)
        short = vector and interleaved_axis(store, vector)
        if not vector or not short or len(self._bound[short]) != short.static:
            return None
        maskable = can_mask(self._frame.job.target, memory_type(store.array.dtype))
        return short if maskable or not point[vector].valid else None

    def _prepare(self, output: Store | Fill, point: Point) -> Callable[[], None]:
        result = self._value(output.value, point)
        if isinstance(output, Store) and output.atomic:
            return self._prepare_atomic(output, output.atomic, point, result)
        if isinstance(output, Store):
            return self._arrays.prepare_store(output, point, result, self._addresses)
        return partial(self._keep, output.value, output.buffer, point, result)

    def _keep(self, value: Value, buffer: Buffer | None, point: Point, result: Reg) -> None:
        if buffer:
            self._scratch.write(buffer, point, result, self._addresses)
        else:
            self._frame.scalars[value] = result

    def _prepare_atomic(
        self, store: Store, op: str, point: Point, value: Reg
    ) -> Callable[[], None]:
        fn, dtype, private = self._fn, store.array.dtype, self._schedule.private.get(store)
        mask, expected = (
            self._value(v, point) if v else None for v in (store.mask, store.expected)
        )
        positions = [Position(self._value(index, point)) for index in store.indices]
        pointer = self._addresses.at(self._arrays.address(store.array, store.indices), point)

        def update() -> None:
            found = fn.variable(constant(0, value.type))
            with fn.when(mask or constant(1, I1)):
                if private:
                    element = dict(zip(private.axes, positions, strict=True))
                    held = self._scratch.read(private, element, self._addresses)
                    joined = lower_pointwise(fn, self._frame.job.target, op, dtype, [held, value])
                    self._scratch.write(private, element, joined, self._addresses)
                else:
                    found.set(update_atomically(self._frame, store, pointer, value, expected))
            if store.previous:
                home = self._schedule.homes.get(store.previous)
                self._keep(store.previous, home, point, found.get())

        return update

    # Loops

    def _points(self, axes: Sequence[Axis]) -> Iterator[Point]:
        for positions in itertools.product(*(self._bound[axis] for axis in axes)):
            yield dict(zip(axes, positions, strict=True))

    def _run(
        self,
        levels: Sequence[Level],
        roots: Sequence[Value],
        body: Callable[[], None],
        after_block: Callable[[], None] | None = None,
    ) -> None:
        if not levels:
            body()
            return
        level = levels[0]
        self._hoist(roots, frozenset(inner.axis for inner in levels))
        if level.axis is self._nest.scanned:
            self._start_scan()
        bound, computed, addresses = self._bound, self._computed, self._addresses
        for positions in steps(self._frame, level, after_block):
            self._bound, self._computed = {**bound, level.axis: positions}, dict(computed)
            self._addresses = Addresses(self._fn, addresses)
            self._run(levels[1:], roots, body, after_block)
        self._bound, self._computed, self._addresses = bound, computed, addresses

    def _hoist(self, roots: Sequence[Value], inner: frozenset[Axis]) -> None:
        seen: set[Hashable] = set()
        pending = [(root, inner) for root in reversed(roots)]
        while pending:
            value, varying = pending.pop()
            if not value.axes or (value, varying) in seen:
                continue
            seen.add((value, varying))
            if varying.isdisjoint(value.axes):
                for point in self._points(value.axes):
                    self._value(value, point)
            elif self._schedule.is_leaf(value, self._nest):
                address = self._scratch.address(self._schedule.homes[value])
                self._addresses.hoist(address, varying, self._points)
            elif value.op == "load":
                vectors = [axis for axis, at in self._bound.items() if at[0].lanes > 1]
                if all(
                    index.slope(axis) is not None for index in value.indices for axis in vectors
                ):
                    address = self._arrays.address(value.attribute, value.indices)
                    self._addresses.hoist(address, varying, self._points)
            elif value.op != "rename":
                pending += [(o, varying | set(value.over)) for o in reversed(value.operands)]

    # Values

    def _value(self, value: Value, point: Point) -> Reg:
        """The value at a point. Where it is the same in every lane, it may be a scalar."""

        def is_pending(part: Value) -> bool:
            lanewise = (
                not part.over and part.op != "load" and self._schedule.looks_into(part, self._nest)
            )
            return lanewise and _key(part, point) not in self._computed

        # Operands first, without recursion, since chains can be thousands long.
        for part in ancestors([value], is_pending) if is_pending(value) else [value]:
            key = _key(part, point)
            if key in self._computed:
                continue
            if not self._schedule.is_leaf(part, self._nest):
                self._computed[key] = self._compute(part, point)
            elif part.axes:
                self._computed[key] = self._load(part, point)
            else:
                self._computed[key] = self._frame.scalar(part)
        return self._computed[_key(value, point)]

    def _compute(self, value: Value, point: Point) -> Reg:
        fn, target = self._fn, self._frame.job.target
        if value.over:
            self._reduce(value)
            return self._computed[_key(value, point)]
        if value.op == "iota":
            at = point[value.axes[0]]
            return self._counted(at, at.offset.type)
        if value.op == "load":
            return self._load(value, point)
        if value.op == "rename":
            (source,) = value.operands
            there = {old: point[new] for old, new in zip(source.axes, value.axes, strict=True)}
            return self._scratch.read(self._schedule.homes[source], there, self._addresses)
        operands = [self._computed[_key(operand, point)] for operand in value.operands]
        if value.op == "scan":
            along = value.attribute[1]
            running = self._scans[tuple(point[axis] for axis in value.axes if axis is not along)]
            if point[along].lanes > 1:
                return running.take_along(operands[0], point[along].lanes)
            return running.take(operands[0])
        if value.op == "broadcast":
            return operands[0]
        if value.op == "cast":
            return convert(fn, target, operands[0], value.operands[0].dtype, value.dtype)
        return lower_pointwise(fn, target, value.op, value.operands[-1].dtype, operands)

    def _load(self, load: Value, point: Point) -> Reg:
        """From its home if it has one, and otherwise from its array."""
        home = self._schedule.homes[load] if self._has_home(load) else None
        vector = vector_axis(load.axes, point)
        turned = (level.axis for level in self._nest.levels if level.turned)
        across = next((axis for axis in turned if axis in load.axes), None)
        if across and vector and len(self._bound[across]) > 1:
            points = [{**point, across: at} for at in self._bound[across]]
            if home:
                block = self._scratch.read_turned(home, points[0], across, self._addresses)
            else:
                block = self._arrays.load_turned(load, points[0], across, self._addresses)
            if block:
                self._computed.update(zip((_key(load, p) for p in points), block, strict=True))
                return self._computed[_key(load, point)]
        if home:
            return self._scratch.read(home, point, self._addresses)
        return self._arrays.load(load, point, self._addresses)

    def _has_home(self, tile: Value) -> bool:
        return self._schedule.is_leaf(tile, self._nest)

    def _counted(self, at: Position, type: Type) -> Reg:
        first = self._fn.cast("trunc", at.offset, type)
        return (
            self._fn.add(first, constant_vector(range(at.lanes), type)) if at.lanes > 1 else first
        )

    # Reductions

    def _start_scan(self) -> None:
        scan = self._nest.defines
        assert scan is not None
        for point in self._points([axis for axis in scan.axes if axis is not self._nest.scanned]):
            lanes = max((at.lanes for at in point.values()), default=1)
            self._scans[tuple(point.values())] = Running(self._frame, scan, lanes)

    def _reduce(self, value: Value) -> None:
        """Computes a reduction at all the points in flight, in one pass over its axes."""
        points = list(self._points(value.axes))
        levels = self._schedule.reductions[value]
        kept = vector_axis(value.axes, points[0])
        lanes = points[0][kept].lanes if kept else 1
        if kept:
            levels = [level._replace(lanes=1) for level in levels]
        if kept and points[0][kept].valid:  # A tail is not worth unrolling far.
            usual = any(level.all_tails for level in self._nest.levels)
            rolled = [v for v in levels if v.exact or not (usual or is_short(v.axis))]
            levels = [v._replace(copies=1, exact=False) if v in rolled else v for v in levels]
        widths = next((lane_counts(level) for level in levels if level.lanes > 1), [lanes])
        kind = Accumulator
        if REDUCTIONS[reduction_name(value)].locates:
            kind = Locator
        elif value.attribute == PAIRS:
            kind = PairedSum
        elif any(level.sum_block for level in levels):
            kind = BlockedSum
        elif not kept and counted_mask(value) and not self._has_home(value.operands[0]):
            kind = Count
        accumulators = [kind(self._frame, value, widths, lanes) for _ in points]

        def take_terms() -> None:
            if turned := self._schedule.turned.get(value):
                self._prefetch_next_rows(turned.matrix, points, list(self._points(value.over)))
            for step in self._points(value.over):
                for point, accumulator in zip(points, accumulators, strict=True):
                    self._take_term(value, {**point, **step}, accumulator)

        def end_block() -> None:
            for accumulator in accumulators:
                if isinstance(accumulator, BlockedSum):
                    accumulator.end_block()

        self._run(levels, value.operands, take_terms, end_block)
        for point, accumulator in zip(points, accumulators, strict=True):
            self._computed[_key(value, point)] = accumulator.result()

    def _prefetch_next_rows(self, matrix: Value, points: list[Point], terms: list[Point]) -> None:
        rows = next((level for level in self._nest.levels if level.copies > 1), None)
        if rows and rows.axis in matrix.axes:
            corner = {**points[0], **terms[0]}
            self._arrays.prefetch_rows(matrix, corner, rows, len(terms), self._addresses)

    def _take_term(self, value: Value, point: Point, accumulator: Accumulator) -> None:
        fn = self._fn
        source = value.operands[0] if isinstance(accumulator, Count) else value
        terms = [self._value(operand, point) for operand in source.operands]
        lanes = max(position.lanes for position in point.values())
        tail = next((point[axis] for axis in value.over if point[axis].valid), None)
        mask = tail.mask(fn) if tail else None
        if not isinstance(accumulator, Locator):
            accumulator.add(terms, lanes, mask)
            return
        type = accumulator.position_type
        position = constant(0, type)
        for axis in value.over:
            length = fn.cast("trunc", self._frame.scalar(axis.length), type)
            position = fn.add(fn.mul(position, length), self._counted(point[axis], type))
        accumulator.offer(terms[0], position, lanes, mask)


def _key(value: Value, point: Point) -> Hashable:
    return (value, *(point[axis] for axis in value.axes))
