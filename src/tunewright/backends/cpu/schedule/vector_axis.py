"""Estimates a nest's instructions for each axis that could lie along the vector lanes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tunewright.backends.cpu.schedule.records import (
    Buffer,
    Fill,
    Nest,
    Schedule,
    counted_mask,
    interleaved_axis,
    is_near,
    parallel_steps,
)
from tunewright.backends.cpu.targets import Target
from tunewright.ir.analysis import ancestors, element_cost, element_stride, is_affine, volume
from tunewright.ir.liberties import SCAN_IN_LANES, allows
from tunewright.ir.nodes import Axis, Store, Value

_ACROSS_LANES = 6
"""Steps to bring a vector of partial results down to one."""


def _is_free(value: Value) -> bool:
    return not value.axes or is_affine(value)


def _rounds(scan: Value | None) -> bool:
    """Regrouped, a running sum of numbers that are not negative could fall."""
    if scan is None or scan.op != "scan":
        return False
    return not allows(SCAN_IN_LANES, scan.dtype, scan.attribute[0])


def _lane_axis(axes: Sequence[Axis]) -> Axis | None:
    return next((axis for axis in axes if axis.in_lanes), None)


def _buffer_stride(buffer: Buffer, axis: Axis) -> int | None:
    return 1 if not buffer.laid_out or buffer.axes[-1] is axis else None


class VectorCosts:
    def __init__(self, schedule: Schedule, nest: Nest, target: Target) -> None:
        self._schedule = schedule
        self._nest = nest
        self._best: dict[Value, tuple[float, Axis | None]] = {}
        self._target = target
        spans = (span for step in parallel_steps(schedule.steps) for span in step.spans)
        self.tiles = {span.axis: max(span.hint // span.axis.hint, 1) for span in spans}
        """How many there are along each parallel axis."""
        fused = schedule.fused(nest)
        unwidened = {value.operands[0] for value in fused if value.over and counted_mask(value)}
        data = [
            value
            for value in fused
            if self.is_leaf(value) or not (value.over or value in unwidened)
            if not _is_free(value)
        ]
        stored = [output.value for output in nest.outputs if not output.value.over]
        widest = max((value.dtype.itemsize for value in [*data, *stored]), default=8)
        self.lanes = target.vector_bytes // widest

    def region(self, roots: Sequence[Value]) -> list[Value]:
        """What is computed or read in the roots' own loops, and not in those of a reduction."""
        return ancestors(
            roots, lambda value: not value.over and self._schedule.looks_into(value, self._nest)
        )

    def is_leaf(self, value: Value) -> bool:
        return self._schedule.is_leaf(value, self._nest)

    def reductions(self, roots: Sequence[Value]) -> list[Value]:
        return [value for value in self.region(roots) if value.over and not self.is_leaf(value)]

    def stride(self, value: Value, axis: Axis) -> int | None:
        """The stride at which the value is read from memory; 0 if it is not read."""
        if axis not in value.axes:
            return 0
        if self.is_leaf(value):
            return _buffer_stride(self._schedule.homes[value], axis)
        return element_stride(value.attribute, value.indices, axis) if value.op == "load" else 0

    def output_stride(self, output: Store | Fill, axis: Axis) -> int | None:
        if isinstance(output, Store):
            return element_stride(output.array, output.indices, axis)
        return _buffer_stride(output.buffer, axis) if output.buffer else 0

    def best_for_nest(self) -> Axis | None:
        def cost(axis: Axis | None) -> float:
            total = self._region_cost(self._nest.roots, axis)
            for output in self._nest.outputs:
                total += self._steps(output.axes, axis) * self._store_cost(output, axis)
            return total

        in_order = self._nest.scanned if _rounds(self._nest.defines) else None
        axes = [axis for axis in self._nest.outputs[0].axes if axis is not in_order]
        if self._nest.is_atomic:
            return None
        if self._nest.defines in self._schedule.turned:
            return self._schedule.turned[self._nest.defines].rows
        if self._schedule.across in axes and isinstance(self._nest.outputs[0], Fill):
            return _lane_axis(axes) or self._schedule.across
        return _lane_axis(axes) or min([*reversed(axes), None], key=cost)

    def _store_cost(self, output: Store | Fill, vector: Axis | None) -> float:
        stride = self.output_stride(output, vector) if vector else 1
        if stride in (1, -1):
            return 1
        if vector and isinstance(output, Store) and interleaved_axis(output, vector):
            return 3
        masked = stride and is_near(stride) and self._target.has_mask_registers
        return 2 * stride if stride and masked else 1.5 * self.lanes

    def best_for_reduction(self, reduction: Value) -> Axis | None:
        return _lane_axis(reduction.over) or self._alone(reduction)[1]

    def _alone(self, reduction: Value) -> tuple[float, Axis | None]:
        if reduction not in self._best:
            options = [
                (self._reduction_cost(reduction, axis), axis)
                for axis in [*reversed(reduction.over), None]
            ]
            self._best[reduction] = min(options, key=lambda option: option[0])
        return self._best[reduction]

    def _steps(self, axes: Sequence[Axis], vector: Axis | None) -> float:
        if vector is None or vector not in axes:
            return volume(axes)
        ragged = 0.3 if vector.hint % self.lanes else 0
        return volume(axes) / vector.hint * (-(-vector.hint // self.lanes) + ragged)

    def _reduction_cost(self, reduction: Value, vector: Axis | None) -> float:
        each = element_cost(reduction)
        total = self._steps((*reduction.axes, *reduction.over), vector) * each
        if reduction.op == "dot" and vector not in reduction.axes:
            total *= 2  # Without a register tile, each multiply-add waits for its own loads.
        if vector in reduction.over:
            total += volume(reduction.axes) * (each + 1) * _ACROSS_LANES
        return total + self._region_cost(reduction.operands, vector) - self._kept(reduction, vector)

    def _kept(self, dot: Value, vector: Axis | None) -> float:
        """What a gathered operand saves, by being packed once for a thread's many tiles of rows.

        It must not tempt a product to scatter its results: a turned one is a candidate of its own.
        """
        saved = 0.0
        if vector and any(self._store_cost(output, vector) > 1 for output in self._nest.outputs):
            return saved
        for operand in dot.operands if dot.op == "dot" and vector in dot.axes else ():
            if (
                operand.op == "load"
                and vector
                and not self.is_leaf(operand)
                and self.stride(operand, vector) is None
            ):
                rows = [axis for axis in dot.axes if axis not in operand.axes]
                tiles = math.prod(self.tiles.get(axis, 1) for axis in rows)
                saved += self._steps(operand.axes, vector) * (self.lanes - 1) * (1 - 1 / tiles)
        return saved

    def _region_cost(self, roots: Sequence[Value], vector: Axis | None) -> float:
        total = 0.0
        for value in self.region(roots):
            if value.over and not self.is_leaf(value):
                along = vector in value.axes
                total += self._reduction_cost(value, vector) if along else self._alone(value)[0]
            elif not _is_free(value):
                total += self._steps(value.axes, vector) * self._step_cost(value, vector)
        return total

    def _step_cost(self, value: Value, vector: Axis | None) -> float:
        if value.op != "load" and not self.is_leaf(value):
            return element_cost(value)
        stride = self.stride(value, vector) if vector else 0
        if stride in (-1, 0, 1):
            return 1
        return stride if stride and is_near(stride) else self.lanes
