"""What a kernel's loops compute and touch, in a form that holds for any tile sizes.

It is read from one schedule, made for middling sizes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.lowering import cpu_passes
from tunewright.backends.cpu.schedule import make_schedule
from tunewright.backends.cpu.schedule.records import (
    SHORT,
    Buffer,
    Level,
    LoopStep,
    Nest,
    Step,
    buffers_in,
    is_near,
    parallel_steps,
)
from tunewright.backends.cpu.targets import Target
from tunewright.ir.analysis import ancestors, element_cost, element_stride, is_affine, volume
from tunewright.ir.nodes import Array, Axis, Definition, Span, Store, Value, spans_of
from tunewright.ir.passes.tile_sizes import open_spans

_PROBE_TILE = 96
_WHILE_TRIPS = 32
_SPREAD_GRANULE = 24
"""Spread rows want few, long tiles, and multiples of this are evened out finest at run time."""
_MINOR_NEST = 128
"""A nest with this many times fewer steps than the largest may run with idle lanes."""


class Work(NamedTuple):
    """Instructions in each step of the innermost of these loops."""

    levels: tuple[Level, ...]
    ops: float
    lanes: int


class Access(NamedTuple):
    axes: tuple[Axis, ...]
    item: int
    contiguous: Axis | None
    array_bytes: int
    levels: tuple[Level, ...]


class NestProfile(NamedTuple):
    outer: tuple[Span, ...]
    """The sequential loops around it."""
    repeats: int
    keyed_by: tuple[Span, ...] | None
    work: list[Work]
    accesses: list[Access]


class Phase(NamedTuple):
    """A parallel loop, or with no spans what lies between such loops."""

    spans: tuple[Span, ...]
    nests: list[NestProfile]
    buffers: list[Buffer]


class Profile:
    def __init__(
        self, definition: Definition, target: Target, knobs: Knobs, fixed: Sequence[int | None]
    ) -> None:
        """`fixed` gives the sizes of those open spans that no estimate will vary."""
        pairs = zip(open_spans(definition), fixed, strict=True)
        probe = [size or min(span.hint, _PROBE_TILE) for span, size in pairs]
        for run in cpu_passes(definition, probe, knobs).values():
            definition = run(definition)
        self.open_spans = [span for span in spans_of(definition) if span.tuned]
        self.phases: list[Phase] = []
        self.reduces_across_rows = False
        """Whether a reduction runs along one axis while its vectors lie along another."""
        self.product_rows = 0
        """How many rows in all share the operand that a register tile loads as vectors."""
        self._whole = {span.axis: span.hint for span in spans_of(definition)}
        self._schedule = make_schedule(definition, target, knobs)
        self._add_phases(self._schedule.steps)

    @property
    def has_register_tile(self) -> bool:
        return self.product_rows > 0

    @property
    def turned_rows(self) -> int:
        """The most rows that a turned product lays along the lanes."""
        axes = (turned.rows for turned in self._schedule.turned.values())
        return max((self._whole.get(axis, axis.hint) for axis in axes), default=0)

    def multiplies_far_rows(self, least_bytes: int) -> bool:
        """Whether a product takes its terms from the rows of an array that is this large.

        A block then reads a short piece of each, and no processor sees the next one coming.
        """
        return any(
            term.attribute.hint > least_bytes
            and all(element_stride(term.attribute, term.indices, axis) != 1 for axis in dot.over)
            for dot in self._schedule.reductions
            for term in dot.operands
            if dot.op == "dot" and term.op == "load"
        )

    def pipelines_rows(self, least_bytes: int) -> bool:
        """Whether a tile makes several passes over whole rows of an array that is this large."""
        # A product with so few rows waits for memory, as a reduction does.
        return self.product_rows <= SHORT and any(
            access.array_bytes > least_bytes and access.contiguous and not access.contiguous.limit
            for phase in self.phases
            if phase.buffers
            for nest in phase.nests
            for access in nest.accesses
            if not any(level.spread for level in access.levels)
            if nest.outer or not self.has_register_tile
        )

    def granules(self) -> list[int]:
        """For each open span, the multiple in which its tiles waste no lane or row that matters."""
        steps = dict.fromkeys((span.axis for span in self.open_spans), 1)
        for phase in self.phases:
            loops = [work.levels for nest in phase.nests for work in nest.work]
            sizes = [volume(level.axis for level in levels) for levels in loops]
            for levels, size in zip(loops, sizes, strict=True):
                for level in levels if size * _MINOR_NEST >= max(sizes) else ():
                    if level.axis in steps:
                        step = _SPREAD_GRANULE if level.spread else 1
                        steps[level.axis] = math.lcm(steps[level.axis], level.step, step)
        return list(steps.values())

    def _add_phases(self, steps: list[Step]) -> None:
        """A parallel loop counts once, however often it runs."""
        between: list[Step] = []
        for step in steps:
            if not isinstance(step, LoopStep) or not parallel_steps([step]):
                between.append(step)
            elif step.loop.parallel:
                self._add_phase(step.spans, step.body)
            else:
                self._add_phases(step.body)
        if not all(isinstance(step, Value) for step in between):
            self._add_phase((), between)

    def _add_phase(self, spans: tuple[Span, ...], steps: list[Step]) -> None:
        self.phases.append(
            Phase(spans, self._nests(steps, (), 1), buffers_in(steps, self._schedule))
        )

    def _nests(self, steps: list[Step], outer: tuple[Span, ...], repeats: int) -> list[NestProfile]:
        scalars = sum(max(element_cost(s), 1) for s in steps if isinstance(s, Value) and not s.axes)
        found = [NestProfile(outer, repeats, None, [Work((), scalars, 1)], [])]
        for step in steps:
            if isinstance(step, LoopStep):
                guess = _WHILE_TRIPS if step.loop.kind == "while" else 1
                found += self._nests(step.body, (*outer, *step.spans), repeats * guess)
            elif isinstance(step, Nest):
                stores = (output for output in step.outputs if isinstance(output, Store))
                accesses = [_access(store.array, store.indices, step.levels) for store in stores]
                found.append(NestProfile(outer, repeats, step.keyed_by, [], accesses))
                self._add_region(found[-1], step, step.roots, tuple(step.levels), len(step.outputs))
        return found

    def _add_region(
        self,
        into: NestProfile,
        nest: Nest,
        roots: Sequence[Value],
        levels: tuple[Level, ...],
        ops: float,
    ) -> None:
        schedule = self._schedule
        vector = next((level for level in reversed(levels) if level.lanes > 1), None)
        for value in ancestors(roots, lambda v: schedule.looks_into(v, nest) and not v.over):
            in_lanes = vector is not None and vector.axis in value.axes
            each_step = len(value.axes) == len(levels)
            if schedule.is_leaf(value, nest) or is_affine(value):
                ops += 0.5 * (each_step and value in schedule.homes)
            elif value.over:
                rows = [self._whole.get(v.axis, v.axis.hint) for v in levels if v.copies > 1]
                if in_lanes and rows and value.op == "dot":
                    self.product_rows = max(self.product_rows, *rows)
                self.reduces_across_rows |= in_lanes
                inner = (*levels, *schedule.reductions[value])
                self._add_region(into, nest, value.operands, inner, element_cost(value))
            elif value.op == "load":
                into.accesses.append(_access(value.attribute, value.indices, levels))
                if vector and in_lanes and each_step:
                    apart = into.accesses[-1].contiguous is not vector.axis
                    near = is_near(element_stride(value.attribute, value.indices, vector.axis))
                    turned = any(level.turned for level in levels)
                    ops += 0.5 if not apart else 3 if turned or near else vector.native_lanes
            elif in_lanes or vector is None:
                ops += element_cost(value)
        into.work.append(Work(levels, ops, vector.native_lanes if vector else 1))


def _access(array: Array, indices: Sequence[Value], levels: Sequence[Level]) -> Access:
    axes = tuple(dict.fromkeys(axis for index in indices for axis in index.axes))
    strides = {axis: abs(element_stride(array, indices, axis) or math.inf) for axis in axes}
    contiguous = min(reversed(axes), key=strides.__getitem__, default=None)
    return Access(axes, array.dtype.itemsize, contiguous, array.hint, tuple(levels))
