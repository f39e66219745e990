"""Chooses each nest's loops: their order, the vector axis and what is unrolled.

Nests are planned last to first, so that a buffer's reader chooses its layout.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.schedule.products import (
    find_register_tile,
    pack_operands,
    spread_far_rows,
)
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
from tunewright.backends.cpu.schedule.transposes import far_transposes, transpose_in_registers
from tunewright.backends.cpu.schedule.vector_axis import VectorCosts
from tunewright.backends.cpu.targets import Target
from tunewright.ir.analysis import element_cost, power_at_least, reduction_name, volume
from tunewright.ir.nodes import Axis, Store, Value
from tunewright.ir.ops import REDUCTIONS

_MOST_COPIES = 16
_LANES_MOVED_SINGLY = 8
"""The most lanes in a tail that has code for each of them."""
_SCANS_AT_ONCE = 4
"""Each step of a scan waits for the last, so several rows run side by side."""
_CHAINED_STEPS = 8
_SUM_BLOCK = 128
"""The most terms that one lane adds in a row, which keeps the error near pairwise summation's."""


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
        axes.sort(key=lambda axis: axis is nest.scanned)
        in_order = nest.is_atomic or nest.scanned
        costs, knobs = self._costs, self._knobs
        tile = (
            None if in_order else find_register_tile(nest, axes, vector, costs, self._target, knobs)
        )
        if tile:
            self._product = tile.dot
            axes.remove(tile.row)
            axes.insert(len(axes) - bool(vector and not knobs.vector_outer), tile.row)
        if vector and vector is self._schedule.across and not nest.scanned:
            axes.sort(key=lambda axis: axis is not vector)  # What depends on it alone is hoisted.
        unroll, jammed = (tile.vectors, {tile.row: tile.rows}) if tile else (0, {})
        if nest.scanned and vector is nest.scanned:
            unroll = 1
        elif nest.scanned and not vector and len(axes) > 1 and not is_short(axes[-2]):
            jammed = {axes[-2]: min(_SCANS_AT_ONCE, axes[-2].hint)}
        nest.levels = self._levels(axes, vector, unroll, 1, nest.roots, jammed)
        if tile and not vector:
            spread_far_rows(nest, tile, costs, self._schedule.definition.body)
        if vector and not (in_order or vector.in_lanes):
            for load in far_transposes(nest, vector, costs):
                self._home_of(load).lay_out(nest.levels, vector)
            masked = self._target.has_mask_registers and self._schedule.across is not None
            transpose_in_registers(nest, vector, costs, masked)
        for output in nest.outputs:
            if isinstance(output, Fill) and output.buffer:
                output.buffer.lay_out(nest.levels, vector)
        if vector and vector is self._schedule.across:
            knobs = knobs._replace(in_place=1)  # The other operands come in blocks already.
        if tile and vector and not vector.in_lanes:
            pack_operands(tile, nest, vector, costs, knobs, self._home_of)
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

    def _home_of(self, value: Value) -> Buffer:
        if value not in self._schedule.homes:
            self._packed[value] = self._schedule.give_home(value)
        return self._schedule.homes[value]

    def _plan_region(self, roots: Sequence[Value], outer: list[Level], vector: Axis | None) -> None:
        """Lays out what the roots read in the innermost loop, and plans their reductions."""
        region = self._costs.region(roots)
        for value in region:
            if vector and value.op == "load" and self._gathered_again(value, outer, vector):
                self._home_of(value)
            if value.axes and self._costs.is_leaf(value) and vector in value.axes:
                self._home_of(value).lay_out(outer, vector)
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
                # LLVM regroups the integer sums of unrolled steps, and then spills the tile.
                if reduction.dtype.kind == "f" or is_short(levels[-1].axis):
                    levels[-1] = _unrolled(levels[-1])
            elif not own and copies == 1 and self._holds_a_chain(reduction, levels[-1], vector):
                # Half of the registers hold sums, at up to four vectors a step.
                levels[-1] = levels[-1]._replace(copies=self._target.registers // 8, exact=True)
            elif not own and copies == 1 and 0 < (levels[-1].axis.static or 0) <= 2 * SHORT:
                cheap = sum(map(element_cost, self._costs.region(reduction.operands))) <= SHORT
                levels[-1] = _unrolled(levels[-1]) if cheap else levels[-1]
            self._schedule.reductions[reduction] = levels
            inner = vector if vector in reduction.axes else own
            self._plan_region(reduction.operands, [*outer, *levels], inner)

    def _holds_a_chain(self, reduction: Value, level: Level, vector: Axis | None) -> bool:
        """Whether each step makes a long sum, whose terms would each wait for the one before."""
        if not vector or level.copies > 1 or level.sum_block or level.axis.hint < _CHAINED_STEPS:
            return False
        return any(
            inner.dtype.kind == "f"
            and {vector, level.axis} <= {*inner.axes}
            and volume(inner.over) >= _CHAINED_STEPS
            for inner in self._costs.reductions(reduction.operands)
        )

    def _gathered_again(self, load: Value, levels: list[Level], vector: Axis) -> bool:
        """Whether loops that the load ignores would make it gather the same lanes again."""
        if load is self._nest.defines or self._costs.is_leaf(load):
            return False
        if self._costs.stride(load, vector) in (-1, 0, 1):
            return False
        if vector is self._schedule.across:
            return True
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
            masks = self._target.has_mask_registers or vector.in_lanes
            if not masks and vector.static is None and self._is_strided(vector, roots):
                tail = min(tail, _LANES_MOVED_SINGLY)
            level = Level(vector, lanes, tail)
            levels[axes.index(vector)] = self._with_wide_tail(level) if tail < lanes else level
        return levels

    def _with_wide_tail(self, level: Level) -> Level:
        """One vector at a time, a tail would make a pass of its own over each reduction inside."""
        axis, fused = level.axis, self._schedule.fused(self._nest)
        reductions = [v for v in fused if v.over and not self._costs.is_leaf(v)]
        related = [v for v in reductions if axis in (*v.axes, *v.over)]
        if not self._target.has_mask_registers or axis.static:
            return level
        # A chain has many loops along its axis, and one form of each compiles in half the time.
        is_one_step = axis.hint <= level.lanes and self._nest.defines not in self._schedule.turned
        if axis is self._schedule.across or (related and is_one_step):
            vectors = level.lanes // level.tail_lanes
            level = level._replace(tail_lanes=level.lanes, tail_vectors=vectors)
            # A masked load takes a slot from a product's multiply-adds, so whole steps stay.
            return level._replace(all_tails=self._product not in related)
        if self._product in related and level.lanes >= 4 * level.tail_lanes:
            return level._replace(tail_lanes=2 * level.tail_lanes, tail_vectors=2)
        return level

    def _lanes(self, vector: Axis, unroll: int) -> tuple[int, int]:
        if vector.in_lanes:
            return vector.hint, vector.hint
        longest = power_at_least(max(vector.hint, 2))
        lanes = min(self._costs.lanes * unroll, longest)
        for output in self._nest.outputs:
            buffer = output.buffer if isinstance(output, Fill) else None
            if buffer and buffer.panel and buffer.axes[-1] is vector:
                lanes = min(lanes, buffer.panel)
        return lanes, min(self._costs.lanes, lanes)

    def _is_strided(self, vector: Axis, roots: Sequence[Value]) -> bool:
        strides = [self._costs.stride(value, vector) for value in self._costs.region(roots)]
        if vector in self._nest.outputs[0].axes:
            strides += [self._costs.output_stride(output, vector) for output in self._nest.outputs]
        return any(stride not in (-1, 0, 1) for stride in strides)

    def _unroll(self, vector: Axis, copies: int, roots: Sequence[Value]) -> int:
        """Enough independent vectors to hide latency, and few enough to stay in registers."""
        fused = [value for value in self._schedule.fused(self._nest) if vector in value.axes]
        if self._is_strided(vector, roots):
            return 1
        if self._knobs.unroll:
            return self._knobs.unroll
        cost = sum(element_cost(value) for value in fused if not self._costs.is_leaf(value))
        by_cost = 4 if cost <= 40 else 2 if cost <= 250 else 1
        return min(by_cost, 4 if copies == 1 else 2 if copies <= 4 else 1)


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
