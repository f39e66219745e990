"""Chooses each nest's loops: their order, the vector axis, register tiles and packed operands.

Nests are planned last to first, so that a buffer's reader chooses its layout.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.schedule.records import (
    SHORT,
    Buffer,
    Fill,
    Level,
    LoopStep,
    Nest,
    Schedule,
    Step,
    is_short,
)
from tunewright.backends.cpu.schedule.vector_axis import VectorCosts
from tunewright.backends.cpu.targets import Target
from tunewright.ir.analysis import element_cost, is_affine, reduction_name, volume
from tunewright.ir.nodes import Axis, Store, Value
from tunewright.ir.ops import REDUCTIONS

_MOST_COPIES = 16
_SUM_BLOCK = 128
"""The most terms that one lane adds in a row, which keeps the error near pairwise summation's."""
_SMALL_OPERAND_BYTES = 16 * 1024
"""An operand this small stays in the first-level cache however it is laid out."""


def plan_nests(schedule: Schedule, target: Target, knobs: Knobs) -> None:
    packed: dict[Value, Nest] = {}

    def plan(steps: list[Step]) -> None:
        for position in reversed(range(len(steps))):
            step = steps[position]
            if isinstance(step, Value):
                step = steps[position] = packed.get(step, step)
            if isinstance(step, Nest):
                _NestPlanner(schedule, step, target, knobs, packed).plan()
            elif isinstance(step, LoopStep):
                plan(step.body)
                plan([*step.before, *step.after])

    plan(schedule.steps)


class _NestPlanner:
    def __init__(
        self,
        schedule: Schedule,
        nest: Nest,
        target: Target,
        knobs: Knobs,
        packed: dict[Value, Nest],
    ) -> None:
        self._schedule = schedule
        self._nest = nest
        self._target = target
        self._knobs = knobs
        self._packed = packed
        self._product: Value | None = None
        self._costs = VectorCosts(schedule, nest, target)

    def plan(self) -> None:
        nest = self._nest
        vector = self._costs.best_for_nest()
        axes = self._in_memory_order(nest.outputs[0].axes, vector)
        in_order = nest.is_atomic or nest.scanned
        if nest.scanned:
            axes.sort(key=lambda axis: axis is nest.scanned)
        product, row = (None, None) if in_order else self._shared_product(axes, vector)
        self._product = product
        rows, unroll = self._register_tile(product, row, vector)
        if row:
            axes.remove(row)
            inside = vector is None or bool(self._knobs.vector_outer)
            axes.insert(len(axes) - (0 if inside else 1), row)
        nest.levels = self._levels(axes, vector, unroll, 1, nest.roots, {row: rows} if row else {})
        if (
            vector
            and not (in_order or vector.in_lanes)
            and (across := self._transposed_axis(vector))
        ):
            self._transpose(across, vector)
        for output in nest.outputs:
            if isinstance(output, Fill) and output.buffer:
                _lay_out(output.buffer, nest.levels, vector)
        if product and row and vector and not vector.in_lanes:
            self._pack_operands(product, row, vector)
        self._plan_region(nest.roots, nest.levels, vector)

    def _in_memory_order(self, axes: Sequence[Axis], vector: Axis | None) -> list[Axis]:
        """Outermost first, as the arrays lie; short axes go innermost, where they are unrolled."""
        accesses = [o.indices for o in self._nest.outputs if isinstance(o, Store)]
        accesses += [v.indices for v in self._schedule.fused(self._nest) if v.op == "load"]

        def depth(axis: Axis) -> float:
            places = [
                position - len(indices)
                for indices in accesses
                for position, index in enumerate(indices)
                if index.slope(axis)
            ]
            return (
                math.inf if axis is vector else sum(places) / len(places) if places else -math.inf
            )

        return sorted(axes, key=depth)

    # Transposes

    def _transposed_axis(self, vector: Axis) -> Axis | None:
        """An axis along which a load is contiguous, though its lanes lie far apart."""
        region = self._costs.region(self._nest.roots)
        lanes = self._costs.lanes
        cheap = sum(element_cost(value) for value in region if vector in value.axes) <= 12
        plain = all(level.copies == 1 for level in self._nest.levels)
        if not (cheap and plain and lanes <= 16) or self._costs.reductions(self._nest.roots):
            return None
        for load in region:
            apart = load.op == "load" and self._costs.stride(load, vector) is None
            if (
                apart
                and not load.mask
                and all(map(is_affine, load.indices))
                and not self._costs.is_leaf(load)
            ):
                for axis in load.axes:
                    if self._costs.stride(load, axis) == 1 and min(axis.hint, vector.hint) >= lanes:
                        return axis
        return None

    def _transpose(self, across: Axis, vector: Axis) -> None:
        """Square blocks are loaded along one axis, and turned in registers to the other."""
        lanes = self._costs.lanes
        others = [level for level in self._nest.levels if level.axis not in (across, vector)]
        block = [Level(across, copies=lanes, exact=True, turned=True), Level(vector, lanes, lanes)]
        # A buffer is in cache whichever way it is walked, so the array's rows are read through.
        fills = isinstance(self._nest.outputs[0], Fill)
        self._nest.levels = [*others, *(block[::-1] if fills else block)]

    # Register tiles

    def _shared_product(
        self, axes: Sequence[Axis], vector: Axis | None
    ) -> tuple[Value | None, Axis | None]:
        """A long dot, and an axis along which neighbouring rows share one of its operands."""
        dots = [value for value in self._costs.reductions(self._nest.roots) if value.op == "dot"]
        for dot in sorted(dots, key=lambda value: -volume(value.over)):
            if all(map(is_short, dot.over)) or (vector and vector not in dot.axes):
                continue
            streamed = [operand for operand in dot.operands if not vector or vector in operand.axes]
            for axis in reversed(axes):
                shares = any(axis not in operand.axes for operand in streamed)
                if shares and axis in dot.axes and axis is not vector and axis.hint > 1:
                    return dot, axis
        return None, None

    def _register_tile(
        self, product: Value | None, row: Axis | None, vector: Axis | None
    ) -> tuple[int, int]:
        """Rows and vectors. Zero vectors leaves their number to the rule for plain loops."""
        if not product or not row:
            return 1, 0
        if not vector:
            return min(4, row.hint), 0
        rows, vectors = self._target.product_tile
        if vector.hint <= self._costs.lanes:
            rows, vectors = 8, 1
        elif row.hint <= 2:
            vectors *= 2
        elif row.hint <= 16 and row.hint % rows:
            rows = 4  # It divides the usual small batches, so no step is wasted.
        return min(self._knobs.rows or rows, row.hint), self._knobs.unroll or vectors

    def _pack_operands(self, dot: Value, row: Axis, vector: Axis) -> None:
        levels = {level.axis: level for level in self._nest.levels}
        inner = dot.over[-1]
        for operand in dot.operands:
            ready = self._costs.is_leaf(operand)
            plain = operand.op == "load"
            small = volume(operand.axes) * operand.dtype.itemsize <= _SMALL_OPERAND_BYTES
            movable = not self._knobs.in_place
            if vector in operand.axes and row not in operand.axes:
                whole = vector.limit is None or vector.static is not None
                reused = levels[row].trips > 1 and not (small and whole)
                if not ready and movable and levels[row].trips > 1 and (reused or not plain):
                    self._pack(operand)
                if self._costs.is_leaf(operand):
                    order = [*self._nest.levels, *map(Level, dot.over)]
                    _lay_out(self._schedule.homes[operand], order, vector, levels[vector].lanes)
            elif vector not in operand.axes and not ready and row in operand.axes:
                # These are read an element at a time, so any arithmetic on them would be scalar.
                across = plain and not small and self._costs.stride(operand, row) == 1
                if not plain:
                    _lay_out(self._pack(operand), [*self._nest.levels, Level(inner)], inner)
                elif across and movable and levels[vector].trips > 1:
                    width = self._target.vector_bytes * 2 // operand.dtype.itemsize
                    _lay_out(self._pack(operand), [*self._nest.levels, Level(inner)], row, width)

    def _pack(self, value: Value) -> Buffer:
        self._packed[value] = self._schedule.give_home(value)
        return self._schedule.homes[value]

    # Loops

    def _plan_region(self, roots: Sequence[Value], outer: list[Level], vector: Axis | None) -> None:
        """Lays out what the roots read in the innermost loop, and plans their reductions."""
        region = self._costs.region(roots)
        for value in region:
            if vector and value.op == "load" and self._gathered_again(value, outer, vector):
                self._pack(value)
            if value.axes and self._costs.is_leaf(value) and vector in value.axes:
                _lay_out(self._schedule.homes[value], outer, vector)
        for reduction in self._costs.reductions(roots):
            own = None if vector in reduction.axes else self._costs.best_for_reduction(reduction)
            kept = [level for level in outer if level.axis in reduction.axes]
            # The first of equal winners must be met first, so those keep their order.
            locates = REDUCTIONS[reduction_name(reduction)].locates
            axes = reduction.over if locates else self._in_memory_order(reduction.over, own)
            copies = math.prod(level.copies for level in kept)
            levels = self._levels(axes, own, 0, copies, reduction.operands, {})
            if reduction_name(reduction) == "add" and reduction.dtype.kind == "f":
                # A register tile has no room for totals. Its long sums are blocked for the cache.
                tiled = reduction is self._product and not own
                levels = levels if tiled else _with_sum_block(levels)
            if reduction is self._product and not own:
                levels[-1] = _unrolled(levels[-1])
            elif not own and copies == 1 and 0 < (levels[-1].axis.static or 0) <= 2 * SHORT:
                cheap = sum(map(element_cost, self._costs.region(reduction.operands))) <= SHORT
                levels[-1] = _unrolled(levels[-1]) if cheap else levels[-1]
            self._schedule.reductions[reduction] = levels
            inner = vector if vector in reduction.axes else own
            self._plan_region(reduction.operands, [*outer, *levels], inner)

    def _gathered_again(self, load: Value, levels: list[Level], vector: Axis) -> bool:
        """Whether loops that the load ignores would make it gather the same lanes again."""
        if load is self._nest.defines or self._costs.is_leaf(load):
            return False
        if self._costs.stride(load, vector) in (-1, 0, 1):
            return False
        depths = [
            n for n, level in enumerate(levels) if level.axis in load.axes and level.trips > 1
        ]
        around = levels[: max(depths, default=0)]
        return math.prod(level.trips for level in around if level.axis not in load.axes) > 2

    def _levels(
        self,
        axes: Sequence[Axis],
        vector: Axis | None,
        unroll: int,
        copies: int,
        roots: Sequence[Value],
        jammed: dict[Axis, int],
    ) -> list[Level]:
        counts = dict(jammed)
        copies *= math.prod(jammed.values())
        for axis in reversed(axes):
            whole = axis.static or 1
            unrolls = is_short(axis) and axis is not vector and axis not in counts
            if unrolls and copies * whole <= _MOST_COPIES:
                counts[axis] = whole
                copies *= whole
        levels = [Level(axis, copies=counts.get(axis, 1)) for axis in axes]
        if vector:
            lanes, tail = self._lanes(vector, unroll or self._unroll(vector, copies, roots))
            levels[axes.index(vector)] = Level(vector, lanes, tail)
        return levels

    def _lanes(self, vector: Axis, unroll: int) -> tuple[int, int]:
        if vector.in_lanes:
            return vector.hint, vector.hint
        longest = 1 << max(vector.hint - 1, 1).bit_length()
        lanes = min(self._costs.lanes * unroll, longest)
        for output in self._nest.outputs:
            buffer = output.buffer if isinstance(output, Fill) else None
            if buffer and buffer.panel and buffer.axes[-1] is vector:
                lanes = min(lanes, buffer.panel)
        return lanes, min(self._costs.lanes, lanes)

    def _unroll(self, vector: Axis, copies: int, roots: Sequence[Value]) -> int:
        """Enough independent vectors to hide latency, and few enough to stay in registers."""
        fused = [value for value in self._schedule.fused(self._nest) if vector in value.axes]
        strides = [self._costs.stride(value, vector) for value in self._costs.region(roots)]
        if vector in self._nest.outputs[0].axes:
            strides += [self._costs.output_stride(output, vector) for output in self._nest.outputs]
        if any(stride not in (-1, 0, 1) for stride in strides):
            return 1
        if self._knobs.unroll:
            return self._knobs.unroll
        cost = sum(element_cost(value) for value in fused if not self._costs.is_leaf(value))
        by_cost = 4 if cost <= 40 else 2 if cost <= 250 else 1
        return min(by_cost, 4 if copies == 1 else 2 if copies <= 4 else 1)


def _lay_out(buffer: Buffer, levels: Sequence[Level], last: Axis | None, panel: int = 0) -> None:
    if not buffer.laid_out:
        order = {level.axis: position for position, level in enumerate(levels)}
        buffer.axes = tuple(sorted(buffer.axes, key=lambda a: (a is last, order.get(a, -1))))
        buffer.panel = panel if len(buffer.axes) > 1 else 0
        buffer.laid_out = True


def _unrolled(level: Level) -> Level:
    """A product's innermost loop: whole if it is short, and four steps at a time if it is long."""
    if level.axis.static and level.axis.static <= _MOST_COPIES:
        return level._replace(copies=level.axis.static)
    return level._replace(copies=4, exact=True) if level.axis.hint >= 128 else level


def _with_sum_block(levels: list[Level]) -> list[Level]:
    inner_steps = 1
    for position in reversed(range(len(levels))):
        level = levels[position]
        if inner_steps * level.trips * level.copies > 2 * _SUM_BLOCK and level.copies == 1:
            blocked = level._replace(sum_block=max(1, _SUM_BLOCK // inner_steps))
            return [*levels[:position], blocked, *levels[position + 1 :]]
        inner_steps *= level.trips * level.copies
    return levels
