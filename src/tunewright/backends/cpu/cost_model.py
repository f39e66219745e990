"""Estimates a kernel's time for given tile sizes.

The unit is a cycle. The constants are rough: the model has to rank, and the tuner measures.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tunewright.backends.cpu.profile import Access, NestProfile, Phase, Profile, Work
from tunewright.backends.cpu.schedule.records import Level
from tunewright.ir.nodes import Axis, Span
from tunewright.support.system import cache_sizes

CYCLES_PER_NS = 3.0
_VECTOR_OPS_PER_CYCLE = 2
_NEAR_BYTES_PER_CYCLE, _FAR_BYTES_PER_CYCLE = 32, 9
_STREAM_START = 150
"""The wait at the start of each run of far memory, before the prefetcher catches on."""
_COLD_STARTS = 4
"""A stream that starts far from any other waits this many times as long to reach full speed."""
_STREAMS = 8
"""The runs that a prefetcher follows at once."""
_OVERLAP = 0.6
"""How much of the lesser of a nest's arithmetic and its memory time hides behind the other."""
_LAST_GROUP_WAIT = 0.15
"""The share of a group for which the other threads idle at the end."""
_LOOP_ENTRY, _GROUP_ENTRY, _THREAD_START = 12, 60, 12_000


class Estimate(NamedTuple):
    cycles: float = 1.0
    compute: float = 0.0
    memory: float = 0.0
    groups: int = 1
    bytes: float = 0.0
    ops: float = 0.0


class CostModel(Profile):
    def estimate(self, tile: Sequence[int], threads: int) -> Estimate:
        pairs = zip(self.open_spans, tile, strict=True)
        tiling = _Tiling({span.axis: min(size, span.hint) for span, size in pairs})
        # A product holds its panels in the second-level cache anyway.
        leaving_l1 = 0.02 if self.has_register_tile else 0.2
        parts = [tiling.phase(phase, threads, leaving_l1) for phase in self.phases]
        return Estimate(*map(sum, zip(*parts, strict=True)))


class _Tiling:
    def __init__(self, sizes: dict[Axis, int]) -> None:
        self._sizes = sizes
        self._l1, self._l2, _ = cache_sizes()

    def _length(self, axis: Axis) -> int:
        return self._sizes.get(axis) or axis.hint

    def _elements(self, axes: Sequence[Axis]) -> int:
        return math.prod(map(self._length, axes))

    def _tiles(self, spans: Sequence[Span]) -> float:
        return math.prod(span.hint / self._length(span.axis) for span in spans)

    def _trips(self, level: Level) -> int:
        return -(-self._length(level.axis) // level.step)

    def phase(self, phase: Phase, threads: int, leaving_l1: float) -> Estimate:
        groups = math.prod(-(-span.hint // self._length(span.axis)) for span in phase.spans)
        threads = min(threads, groups)
        changing = [span.axis for span in phase.spans if span.hint > self._length(span.axis)]
        held = sum(self._elements(buffer.axes) * buffer.dtype.itemsize for buffer in phase.buffers)
        total = compute = memory = moved = ops = 0.0
        seen: set[Access] = set()
        for nest in phase.nests:
            runs = self._runs(nest, phase, threads)
            busy = waiting = 0.0
            for work in nest.work:
                cycles, instructions = self._work(work)
                busy += runs * cycles
                ops += runs * instructions * work.lanes
            for access in nest.accesses:
                size = self._elements(access.axes) * access.item
                cycles, kept = self._traffic(access, size)
                again = access._replace(levels=()) in seen
                seen.add(access._replace(levels=()))
                plain = nest.keyed_by is None and not nest.outer
                stays = plain and bool(changing) and changing[-1] not in access.axes
                held += kept or size * (stays or again)
                cached = again or (stays and size < self._l2 / 2)
                near = size / _NEAR_BYTES_PER_CYCLE if size > self._l1 / 4 else 0
                waiting += runs * (near if cached else cycles)
                moved += runs * size
            total += busy + waiting - _OVERLAP * min(busy, waiting)
            compute, memory = compute + busy, memory + waiting
        leaving_l2 = 0.2 * max(0.0, math.log2(max(held, 1) / (0.6 * self._l2)))
        total *= 1 + leaving_l1 * (held > self._l1 / 2) + leaving_l2
        total += groups * _GROUP_ENTRY
        if threads > 1:
            total = total / groups * (-(-groups // threads) + _LAST_GROUP_WAIT) + _THREAD_START
        return Estimate(total, compute, memory, groups, moved, ops)

    def _runs(self, nest: NestProfile, phase: Phase, threads: int) -> float:
        runs = self._tiles(phase.spans) * self._tiles(nest.outer) * nest.repeats
        if nest.keyed_by is None:
            return runs
        # Threads that share a key each pack for themselves, and so does one that steals.
        last = max(map(phase.spans.index, nest.keyed_by), default=-1)
        return min(runs, self._tiles(phase.spans[: last + 1]) + 2 * (threads - 1))

    def _work(self, work: Work) -> tuple[float, float]:
        """Cycles and vector instructions."""
        instructions = work.ops * math.prod(
            -(-self._length(level.axis) // (level.tail_lanes * level.copies))
            * level.copies
            * level.tail_vectors
            for level in work.levels
        )
        loops = [n for v in work.levels if (n := self._trips(v)) > 1 or not v.axis.static]
        # A predictor does not learn where a long loop ends.
        entries = math.prod(loops[:-1]) * (4 if loops and loops[-1] > 32 else 1)
        return instructions / _VECTOR_OPS_PER_CYCLE + entries * _LOOP_ENTRY, instructions

    def _traffic(self, access: Access, size: int) -> tuple[float, int]:
        """Cycles to move the access's bytes, and how many of them must stay in cache meanwhile."""
        loops = [level for level in access.levels if self._trips(level) > 1]
        own = [n for n, level in enumerate(loops) if level.axis in access.axes]
        around = [level for level in loops[: max(own, default=0)] if level.axis not in access.axes]
        rereads = math.prod(map(self._trips, around))
        # Only what lies inside the outermost loop that reads it again has to be held.
        outside = loops[: loops.index(around[0])] if around else []
        part = size // math.prod(self._trips(v) for v in outside if v.axis in access.axes)

        along = next((level for level in access.levels if level.axis is access.contiguous), None)
        inside = access.levels[access.levels.index(along) + 1 :] if along else ()
        streams = self._elements([level.axis for level in inside if level.axis in access.axes])
        scattered = along in loops and streams > _STREAMS
        kept = part if around else size if scattered and along and along.lanes == 1 else 0
        if access.array_bytes <= self._l2 / 2:
            slow = scattered and size > self._l1
            return size / _NEAR_BYTES_PER_CYCLE * (2 * rereads if slow else 1), kept

        if along is None:
            runs = 1.0
        elif scattered and along.lanes > 1:
            size *= rereads
            runs = size / (min(along.lanes, self._length(along.axis)) * access.item)
        elif along.axis.limit is None or along.axis.static:
            # Whole rows lie end to end, also from one group to the next, unless they are spread.
            spread = (v.copies for v in access.levels if v.spread and v.axis in access.axes)
            runs = sum(spread) * _COLD_STARTS
        else:
            runs = size / (self._length(along.axis) * access.item)
        again = (rereads - 1) * size / _NEAR_BYTES_PER_CYCLE if kept > self._l1 / 2 else 0
        return size / _FAR_BYTES_PER_CYCLE + runs * _STREAM_START + again, kept
