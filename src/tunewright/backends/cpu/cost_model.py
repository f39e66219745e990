"""Estimates a kernel's time for any tile sizes, from one schedule made for middling ones.

The unit is a cycle. The constants are rough: the model has to rank, and the tuner measures.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.lowering import cpu_passes
from tunewright.backends.cpu.schedule import make_schedule
from tunewright.backends.cpu.schedule.records import (
    Level,
    LoopStep,
    Nest,
    Step,
    buffers_in,
    parallel_steps,
)
from tunewright.backends.cpu.targets import Target
from tunewright.ir.analysis import ancestors, element_cost, element_stride, is_affine
from tunewright.ir.nodes import Array, Axis, Definition, Loop, Span, Store, Value, spans_of
from tunewright.ir.passes.tile_sizes import open_spans
from tunewright.support.system import cache_sizes

CYCLES_PER_NS = 3.0
_PROBE_TILE = 96
_WHILE_TRIPS = 32
_VECTOR_OPS_PER_CYCLE = 2
_NEAR_BYTES_PER_CYCLE, _FAR_BYTES_PER_CYCLE = 32, 9
_STREAM_START = 150
"""The wait at the start of each run of far memory, before the prefetcher catches on."""
_ENDLESS_RUN = 1 << 20
_STREAMS = 8
"""The runs that a prefetcher follows at once."""
_OVERLAP = 0.6
"""How much of the lesser of a nest's arithmetic and its memory time hides behind the other."""
_LAST_GROUP_WAIT = 0.15
"""The share of a group for which the other threads idle at the end."""
_LOOP_ENTRY, _GROUP_ENTRY, _THREAD_START = 12, 60, 12_000


class Estimate(NamedTuple):
    cycles: float
    compute: float
    memory: float
    groups: int
    bytes: float
    ops: float


class _Work(NamedTuple):
    """Instructions in each step of the innermost of these loops."""

    levels: tuple[Level, ...]
    ops: float
    lanes: int


class _Access(NamedTuple):
    axes: tuple[Axis, ...]
    item: int
    contiguous: Axis | None
    levels: tuple[Level, ...]
    array_bytes: int


class _NestCosts(NamedTuple):
    outer: tuple[Span, ...]
    repeats: int
    keyed_by: tuple[Span, ...] | None
    work: list[_Work]
    accesses: list[_Access]


class CostModel:
    def __init__(
        self, definition: Definition, target: Target, knobs: Knobs, fixed: Sequence[int | None]
    ) -> None:
        """`fixed` gives the sizes of those open spans that no estimate will vary."""
        spans = open_spans(definition)
        probe = [
            size or min(span.hint, _PROBE_TILE) for span, size in zip(spans, fixed, strict=True)
        ]
        for run in cpu_passes(definition, probe, knobs).values():
            definition = run(definition)
        self._open = [span for span in spans_of(definition) if span.tuned]
        self._schedule = make_schedule(definition, target, knobs)
        self._l1, self._l2, _ = cache_sizes()
        self._loops: list[tuple[LoopStep, list[_NestCosts]]] = []
        self.granules = [1] * len(spans)
        """For each open span, the multiple in which its tiles waste no lane or row."""
        self.reduces_across_rows = False
        self.product_rows = 0
        """How many rows in all share the operand that a register tile loads as vectors."""
        self._whole = {span.axis: span.hint for span in spans_of(definition)}
        self.pipelines_far_rows = False
        """Whether a tile makes several passes over whole rows that come from far memory."""
        self._add_loops(self._schedule.steps)

    def _add_loops(self, steps: list[Step]) -> None:
        """Each parallel loop is costed once, however often it runs; so is what lies between."""
        between: list[Step] = []
        for step in steps:
            if not isinstance(step, LoopStep) or not parallel_steps([step]):
                between.append(step)
            elif not step.loop.parallel:
                self._add_loops(step.body)
            else:
                nests = self._costs_in(step.body, (), 1)
                self._loops.append((step, nests))
                rows = (a for nest in nests for a in nest.accesses if a.array_bytes > self._l2)
                whole = any(a.contiguous and a.contiguous.limit is None for a in rows)
                self.pipelines_far_rows |= whole and len(nests) > 2 and not self.has_register_tile
        if not all(isinstance(step, Value) for step in between):
            alone = LoopStep(Loop((), "parallel"), between, ())
            self._loops.append((alone, self._costs_in(between, (), 1)))

    @property
    def has_register_tile(self) -> bool:
        return self.product_rows > 0

    def _costs_in(
        self, steps: Sequence[Step], outer: tuple[Span, ...], repeats: int
    ) -> list[_NestCosts]:
        scalars = sum(max(element_cost(s), 1) for s in steps if isinstance(s, Value) and not s.axes)
        found = [_NestCosts(outer, repeats, None, [_Work((), scalars, 1)], [])]
        for step in steps:
            if isinstance(step, LoopStep):
                guess = _WHILE_TRIPS if step.loop.kind == "while" else 1
                found += self._costs_in(step.body, (*outer, *step.spans), repeats * guess)
            elif isinstance(step, Nest):
                costs = _NestCosts(outer, repeats, step.keyed_by, [], [])
                for store in step.outputs:
                    if isinstance(store, Store):
                        costs.accesses.append(_access(store.array, store.indices, step.levels))
                self._add_region(costs, step, step.roots, tuple(step.levels), len(step.outputs))
                found.append(costs)
        return found

    def _add_region(
        self,
        costs: _NestCosts,
        nest: Nest,
        roots: list[Value],
        levels: tuple[Level, ...],
        ops: float,
    ) -> None:
        def computed(value: Value) -> bool:
            return not self._schedule.is_leaf(value, nest)

        vector = next((level for level in reversed(levels) if level.lanes > 1), None)
        for position, span in enumerate(self._open):
            for level in levels:
                if level.axis is span.axis:
                    step = level.lanes * level.copies
                    self.granules[position] = math.lcm(self.granules[position], step)
        for value in ancestors(
            roots, lambda value: self._schedule.looks_into(value, nest) and not value.over
        ):
            if not computed(value) or is_affine(value):
                ops += 0.5 * (value in self._schedule.homes and len(value.axes) == len(levels))
                continue
            if value.over:
                inner = (*levels, *self._schedule.reductions[value])
                across = bool(vector and vector.axis in value.axes)
                rows = [self._whole.get(v.axis, v.axis.hint) for v in levels if v.copies > 1]
                if across and rows and value.op == "dot":
                    self.product_rows = max(self.product_rows, *rows)
                self.reduces_across_rows |= across
                self._add_region(costs, nest, list(value.operands), inner, element_cost(value))
            elif value.op == "load":
                costs.accesses.append(_access(value.attribute, value.indices, levels))
                if vector and vector.axis in value.axes and len(value.axes) == len(levels):
                    apart = costs.accesses[-1].contiguous is not vector.axis
                    turned = any(level.turned for level in levels)
                    ops += 0.5 if not apart else 3 if turned else vector.tail_lanes
            elif vector is None or vector.axis in value.axes:
                ops += element_cost(value)
        costs.work.append(_Work(levels, ops, vector.tail_lanes if vector else 1))

    def estimate(self, tile: Sequence[int], threads: int) -> Estimate:
        sizes = {s.axis: min(size, s.hint) for s, size in zip(self._open, tile, strict=True)}
        parts = [self._loop(step, nests, sizes, threads) for step, nests in self._loops]
        return (
            Estimate(*map(sum, zip(*parts, strict=True))) if parts else Estimate(1, 0, 0, 1, 0, 0)
        )

    def _loop(
        self, step: LoopStep, nests: list[_NestCosts], sizes: dict[Axis, int], threads: int
    ) -> Estimate:
        def length(axis: Axis) -> int:
            return sizes.get(axis) or axis.hint

        def tiles(spans: Sequence[Span]) -> float:
            return math.prod(span.hint / length(span.axis) for span in spans)

        parallel = step.spans if step.loop.parallel else ()
        groups = math.prod(-(-span.hint // length(span.axis)) for span in parallel)
        threads = min(threads, groups)
        fastest = next((s.axis for s in reversed(parallel) if s.hint > length(s.axis)), None)
        held = sum(
            math.prod(map(length, buffer.axes)) * buffer.dtype.itemsize
            for buffer in buffers_in(step.body, self._schedule)
        )
        compute = memory = moved = ops = overlapped = 0.0
        seen: set[_Access] = set()
        for nest in nests:
            runs, before = tiles(parallel) * tiles(nest.outer) * nest.repeats, (compute, memory)
            if nest.keyed_by is not None:
                # Threads that share a key each pack for themselves, and so does one that steals.
                last = max(map(parallel.index, nest.keyed_by), default=-1)
                runs = min(runs, tiles(parallel[: last + 1]) + 2 * (threads - 1))
            for levels, each, lanes in nest.work:
                steps = [-(-length(v.axis) // (v.tail_lanes * v.copies)) for v in levels]
                count = math.prod(steps) * math.prod(level.copies for level in levels)
                counts = [-(-length(v.axis) // (v.lanes * v.copies)) for v in levels]
                loops = [
                    n for v, n in zip(levels, counts, strict=True) if n > 1 or not v.axis.static
                ]
                # A predictor does not learn where a long loop ends.
                trips = math.prod(loops[:-1]) * (4 if loops and loops[-1] > 32 else 1)
                compute += runs * (count * each / _VECTOR_OPS_PER_CYCLE + trips * _LOOP_ENTRY)
                ops += runs * count * each * lanes
            for access in nest.accesses:
                size = math.prod(map(length, access.axes)) * access.item
                cycles, kept = self._traffic(
                    access, size, {v.axis: length(v.axis) for v in access.levels}
                )
                again = access._replace(levels=()) in seen
                seen.add(access._replace(levels=()))
                stays = nest.keyed_by is None and not nest.outer and fastest not in access.axes
                held += kept or (size if stays and fastest else 0) or (size if again else 0)
                if again or (stays and fastest and size < self._l2 / 2):
                    cycles = size / _NEAR_BYTES_PER_CYCLE
                memory += runs * cycles
                moved += runs * size
            overlapped += _OVERLAP * min(compute - before[0], memory - before[1])
        spill = 1 + (0.02 if self.has_register_tile else 0.2) * (held > 0.5 * self._l1)
        spill += 0.2 * max(0.0, math.log2(max(held, 1) / (0.6 * self._l2)))
        total = (compute + memory - overlapped) * spill + groups * _GROUP_ENTRY
        if threads > 1:
            total = total / groups * (-(-groups // threads) + _LAST_GROUP_WAIT) + _THREAD_START
        return Estimate(total, compute, memory, groups, moved, ops)

    def _traffic(self, access: _Access, size: int, lengths: dict[Axis, int]) -> tuple[float, int]:
        """Cycles to move the access's bytes, and how many of them must stay in cache meanwhile."""
        loops = [v for v in access.levels if lengths[v.axis] > v.lanes * v.copies]
        own = [n for n, level in enumerate(loops) if level.axis in access.axes]
        around = [v for v in loops[: max(own, default=0)] if v.axis not in access.axes]
        rereads = math.prod(-(-lengths[v.axis] // (v.lanes * v.copies)) for v in around)
        along = next((v for v in access.levels if v.axis is access.contiguous), None)
        run = lengths[along.axis] * access.item if along else size
        if along and (along.axis.limit is None or along.axis.static):
            run = _ENDLESS_RUN  # Whole rows lie end to end, also from one group to the next.
        inside = access.levels[access.levels.index(along) + 1 :] if along else ()
        streams = math.prod(lengths[level.axis] for level in inside if level.axis in access.axes)
        scattered = along in loops and streams > _STREAMS
        # Only what lies inside the outermost rereading loop has to be held.
        outside = loops[: loops.index(around[0])] if around else []
        part = size // math.prod(
            -(-lengths[v.axis] // (v.lanes * v.copies)) for v in outside if v.axis in access.axes
        )
        kept = part if around else size if scattered and along and along.lanes == 1 else 0
        if access.array_bytes <= self._l2 / 2:
            slow = scattered and size > self._l1
            return size / _NEAR_BYTES_PER_CYCLE * (2 * rereads if slow else 1), kept
        if scattered and along and along.lanes > 1:
            run = min(run, along.lanes * access.item)
            size *= rereads
        again = (rereads - 1) * size / _NEAR_BYTES_PER_CYCLE if kept > self._l1 / 2 else 0
        return size / _FAR_BYTES_PER_CYCLE + size / run * _STREAM_START + again, kept


def _access(array: Array, indices: Sequence[Value], levels: Sequence[Level]) -> _Access:
    axes = tuple(dict.fromkeys(axis for index in indices for axis in index.axes))
    strides = {axis: abs(element_stride(array, indices, axis) or math.inf) for axis in axes}
    contiguous = min(reversed(axes), key=strides.__getitem__, default=None)
    return _Access(axes, array.dtype.itemsize, contiguous, tuple(levels), array.hint)
