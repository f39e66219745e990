"""Reductions and scans in which several invocations share the work for one result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from tunewright.backends.webgpu.emit.accumulators import Accumulator
from tunewright.backends.webgpu.emit.buffers import Buffers
from tunewright.backends.webgpu.emit.code import summed
from tunewright.backends.webgpu.emit.elements import Elements
from tunewright.backends.webgpu.emit.frame import At, Frame, Position
from tunewright.backends.webgpu.emit.loops import (
    copies,
    guard,
    is_inside,
    lane_along,
    rounds,
    takes_part,
)
from tunewright.backends.webgpu.schedule.records import Fold, Spread
from tunewright.backends.webgpu.schedule.spreads import unrolled_terms
from tunewright.ir.analysis import volume
from tunewright.ir.nodes import Axis

_RADIX = 4
"""Partial results that an invocation combines between two barriers."""
_SUBGROUP_SIZES = 4, 128
"""The least and the greatest that WebGPU allows."""


class _Round(NamedTuple):
    """One result for each set of sharers. The whole team is here, also those that have none."""

    positions: dict[Axis, str]
    conditions: list[str]
    rank: str
    """This invocation's place among the sharers."""
    stride: int
    """The distance in the team between two sharers."""


class Folds:
    def __init__(self, frame: Frame, buffers: Buffers, elements: Elements) -> None:
        self._frame, self._buffers, self._elements = frame, buffers, elements
        self._code = frame.code

    def emit(self, fold: Fold) -> None:
        with self._rounds(fold) as present:
            if fold.value.op == "scan":
                self._scan(fold, present)
            else:
                self._reduce(fold, present)

    @contextmanager
    def _rounds(self, fold: Fold) -> Iterator[_Round]:
        frame, spread, outside = self._frame, fold.spread, self._code.depth
        positions, conditions = {}, [takes_part(spread, frame.team)]
        with ExitStack() as stack:
            for axis, count in spread.lanes.items():
                if axis not in fold.along:
                    first = stack.enter_context(rounds(frame, axis, count))
                    text = summed(first, lane_along(spread, axis, frame.team))
                    positions[axis] = text if text.isalnum() else self._code.let(axis.name, text)
                    conditions.append(is_inside(frame, axis, positions[axis], count))
            stride = min(map(spread.stride, fold.along))
            rank = "lane" if stride == 1 else f"(lane >> {stride.bit_length() - 1}u)"
            rank = f"({rank} & {fold.sharers - 1})" if fold.sharers > 1 else "0"
            yield _Round(positions, conditions, rank, stride)
            if fold.sharers > 1 and self._code.depth > outside:
                self._code.line("workgroupBarrier();")

    @contextmanager
    def _if_active(self, present: _Round, *conditions: str) -> Iterator[At]:
        frame = self._frame
        with self._code.block(guard([*present.conditions, *conditions])):
            floor, frame.floor = frame.floor, self._code.depth
            yield {axis: Position(text, frame.floor) for axis, text in present.positions.items()}
            frame.floor = floor

    # Reductions

    def _reduce(self, fold: Fold, present: _Round) -> None:
        frame, value, spread = self._frame, fold.value, fold.spread
        accumulators = [Accumulator(frame, value) for _ in copies(frame, {}, spread.unrolled)]
        straight = [axis for axis in unrolled_terms(value) if spread.lanes[axis] == 1]
        looped = Spread({a: count for a, count in spread.lanes.items() if a not in straight})
        with self._if_active(present) as at:
            results = copies(frame, at, spread.unrolled)
            self._elements.accumulate(value, accumulators, results, looped)
        if fold.sharers > 1:
            self._combine(fold, present, accumulators)
        with self._if_active(present, f"{present.rank} == 0" * (fold.sharers > 1)) as at:
            for each, result in zip(accumulators, copies(frame, at, spread.unrolled), strict=True):
                text = self._elements.result_of(value, each)
                self._buffers.write(frame.schedule.homes[value], result, text)

    def _slots(self, fold: Fold, accumulator: Accumulator, number: int, lane: str) -> list[str]:
        """Where an invocation leaves the state of its accumulator with this number."""
        team = self._frame.team
        size, index = team * volume(fold.spread.unrolled), summed(lane, number * team)
        pairs = zip(accumulator.dtypes, ("exchange", "places"), strict=False)
        return [f"{self._buffers.exchange(dtype, size, use)}[{index}]" for dtype, use in pairs]

    def _publish(self, fold: Fold, accumulators: Sequence[Accumulator]) -> None:
        for number, each in enumerate(accumulators):
            for slot, state in zip(
                self._slots(fold, each, number, "lane"), each.state, strict=True
            ):
                self._code.line(f"{slot} = {state};")

    def _take(self, fold: Fold, accumulators: Sequence[Accumulator], distance: str | int) -> None:
        for number, each in enumerate(accumulators):
            each.merge(self._slots(fold, each, number, f"lane + {distance}"))

    def _combine(self, fold: Fold, present: _Round, accumulators: Sequence[Accumulator]) -> None:
        """Leaves each result with the first of its sharers."""
        dtype = accumulators[0].dtype
        can_shuffle = self._frame.job.capabilities.subgroups and dtype.itemsize <= 4
        if can_shuffle and dtype.kind != "b" and present.stride == 1:
            return self._combine_in_subgroups(fold, present, accumulators)
        left = fold.sharers
        self._publish(fold, accumulators)
        while left > 1:
            self._code.line("workgroupBarrier();")
            radix = min(_RADIX, left)
            left //= radix
            with self._code.block(f"if {present.rank} < {left}"):
                for step in range(1, radix):
                    self._take(fold, accumulators, step * left * present.stride)
                if left > 1:
                    self._publish(fold, accumulators)

    def _combine_in_subgroups(
        self, fold: Fold, present: _Round, accumulators: Sequence[Accumulator]
    ) -> None:
        """A subgroup's size is known only when the shader runs."""
        code, (least, greatest) = self._code, _SUBGROUP_SIZES
        self._frame.uses_subgroups = True
        for distance in (1 << n for n in range(min(fold.sharers, greatest).bit_length() - 1)):
            with code.block(f"if subgroup > {distance}" if distance >= least else ""):
                for each in accumulators:
                    shuffles = [f"subgroupShuffleXor({state}, {distance}u)" for state in each.state]
                    each.merge([code.let("other", text) for text in shuffles])
        if fold.sharers <= least:
            return
        with code.block(f"if subgroup < {fold.sharers}"):
            with code.block("if (lane & (subgroup - 1)) == 0"):
                self._publish(fold, accumulators)
            code.line("workgroupBarrier();")
            with code.block(f"if {present.rank} == 0"):
                step = code.name("step")
                header = f"for (var {step} = subgroup; {step} < {fold.sharers}; {step} += subgroup)"
                with code.block(header):
                    self._take(fold, accumulators, step)

    # Scans

    def _scan(self, fold: Fold, present: _Round) -> None:
        """Each sharer scans a stretch of the line, and then adds what lies before its stretch."""
        frame, code, value = self._frame, self._code, fold.value
        home, total = frame.schedule.homes[value], Accumulator(frame, value)
        with self._stretch(fold, present) as at:
            total.merge([self._elements.get(value.operands[0], at, total.dtype)])
            self._buffers.write(home, at, total.result)
        if fold.sharers == 1:
            return
        for distance in (1 << n for n in range(fold.sharers.bit_length() - 1)):
            self._publish(fold, [total])
            code.line("workgroupBarrier();")
            with code.block(f"if {present.rank} >= {distance}"):
                total.merge(self._slots(fold, total, 0, f"lane - {distance * present.stride}"))
            code.line("workgroupBarrier();")
        self._publish(fold, [total])
        code.line("workgroupBarrier();")
        (before,) = self._slots(fold, total, 0, f"lane - {present.stride}")
        with self._stretch(fold, present, f"{present.rank} > 0") as at:
            self._buffers.write(home, at, total.combined(before, self._buffers.read(home, at)))

    @contextmanager
    def _stretch(self, fold: Fold, present: _Round, *conditions: str) -> Iterator[At]:
        code, (axis,) = self._code, fold.along
        first, end = "0", self._frame.length(axis)
        with self._if_active(present, *conditions) as at:
            if fold.sharers > 1:
                each = code.let("stretch", f"({end} + {fold.sharers - 1}) / {fold.sharers}")
                first = code.let("first", f"{present.rank} * {each}")
                end = code.let("end", f"min({first} + {each}, {end})")
            name = code.name(axis.name)
            with code.block(f"for (var {name} = {first}; {name} < {end}; {name} += 1)"):
                yield {**at, axis: Position(name, code.depth)}
