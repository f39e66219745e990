"""Estimates the time of a schedule from its instructions, its memory traffic and its barriers.

WebGPU does not say how large a device is, so the numbers are those of a typical one of each kind.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.schedule.memory import place_buffers
from tunewright.backends.webgpu.schedule.products import step_cost
from tunewright.backends.webgpu.schedule.records import Fill, Fold, LoopStep, Nest, Schedule, Step
from tunewright.backends.webgpu.schedule.spreads import share_out
from tunewright.ir.analysis import ancestors, element_cost, is_affine, volume
from tunewright.ir.nodes import Axis, Loop, Span, Store, Value

_ACCESS = 4
"""Instructions for a load or a store, with its address."""
_WHILE_TRIPS = 32
_FREE_MEMORY = 128
"""Bytes of workgroup memory for each invocation, beyond which fewer can be resident."""
_SECTOR = 32
"""The fewest bytes that memory moves."""


class Machine(NamedTuple):
    lanes: int
    """With so many invocations (or groups, on a CPU) it computes at half its speed."""
    requests: int
    """And with so many, it moves memory at half its speed."""
    least_group: int
    subgroup: int
    instructions_per_ns: float
    bytes_per_ns: float
    barrier: int
    """In instructions of each invocation, as is `start`."""
    start: int
    launch_ns: int


_GPU = Machine(8192, 32_768, 128, 32, 5000, 400, 12, 30, 8_000)
_SOFTWARE = Machine(2, 2, 1, 8, 4, 20, 40, 200, 60_000)


class Estimate(NamedTuple):
    compute_ns: float
    memory_ns: float
    launch_ns: float
    bytes_per_group: float
    ops_per_group: float
    iterations: float
    """Of all the loops of one invocation."""

    @property
    def ns(self) -> float:
        shorter, longer = sorted((self.compute_ns, self.memory_ns))
        return self.launch_ns + longer + shorter / 4


@dataclass
class _Work:
    """One invocation's instructions and loop iterations, and its team's bytes."""

    instructions: float = 0
    iterations: float = 0
    bytes: float = 0


def trips(spans: Iterable[Span]) -> int:
    return math.prod(-(-max(span.hint, 1) // (span.size or 1)) for span in spans)


def estimate(
    loop: Loop | None, schedule: Schedule, invocations: int, capabilities: Capabilities
) -> Estimate:
    machine = _SOFTWARE if capabilities.software else _GPU
    counter = _Counter(schedule, machine, capabilities)
    spans = loop.spans if loop else ()
    points = [span.axis for span in spans if loop and loop.kind == "points"]
    sharing = invocations if schedule.team == 1 else 1
    in_turn = _rounds(share_out(points, sharing))
    counter.steps(schedule.steps, in_turn)
    work, groups = counter.work, trips(spans)
    moved = work.bytes * volume(points) / in_turn
    ops = (work.instructions + machine.start) * max(invocations, machine.subgroup)
    # Small groups, and groups with much workgroup memory, leave a processor's other slots empty.
    memory_each = max(counter.placement.size, 1) / invocations
    slots = min(1, invocations / machine.least_group, _FREE_MEMORY / memory_each)
    active = groups * (1 if capabilities.software else invocations)
    return Estimate(
        groups * ops / machine.instructions_per_ns / slots * (1 + machine.lanes / active),
        groups * moved / machine.bytes_per_ns / slots * (1 + machine.requests / active),
        machine.launch_ns,
        moved,
        ops,
        work.iterations + in_turn,
    )


def _rounds(lanes: Mapping[Axis, int]) -> int:
    return math.prod(-(-max(axis.hint, 1) // count) for axis, count in lanes.items())


class _Counter:
    def __init__(self, schedule: Schedule, machine: Machine, capabilities: Capabilities) -> None:
        self.work = _Work()
        self.placement = place_buffers(schedule, capabilities.workgroup_memory)
        self._homes = schedule.homes
        self._barrier = machine.barrier * (schedule.team > 1)
        self._team = schedule.team

    def steps(self, steps: list[Step], times: float) -> None:
        for step in steps:
            match step:
                case LoopStep(loop, body):
                    count = times * (_WHILE_TRIPS if loop.kind == "while" else trips(loop.spans))
                    self.work.iterations += count * (loop.kind != "if")
                    self.steps(body, count)
                case Value():
                    self._values([step], {}, times, own=step)
                case Nest():
                    self._nest(step, times)
                case Fold():
                    self._fold(step, times)

    def _nest(self, nest: Nest, times: float) -> None:
        lanes, product = dict(nest.spread.lanes), nest.product
        self.work.instructions += times * self._barrier
        if product:
            sides = product.rows, product.columns
            lanes = dict.fromkeys(nest.axes, 1) | dict(zip(sides, product.lanes, strict=True))
            others = volume(axis for axis in product.dot.axes if axis not in sides)
            depth = times * others * volume(product.dot.over)
            blocks = [
                -(-axis.hint // size) for axis, size in zip(sides, product.block, strict=True)
            ]
            self.work.instructions += depth * step_cost(product)
            self.work.iterations += 1.5 * depth * math.prod(blocks)
            for side, passes in zip(sides, reversed(blocks), strict=True):
                (operand,) = (each for each in product.dot.operands if side in each.axes)
                # Groups read the same operands at about the same time, so a cache serves most.
                staging = share_out(operand.axes, self._team)
                self._values([operand], staging, times * passes, missed=0.25)
        self._values(nest.roots, lanes, times, nest.defines, product and product.dot)
        self.work.iterations += times * _rounds(lanes)
        for output in nest.outputs:
            self.work.instructions += times * _ACCESS * _rounds(lanes)
            if isinstance(output, Store):
                self.work.bytes += times * _moved(output)
            elif isinstance(output, Fill) and not self.placement.near[output.buffer]:
                self.work.bytes += times * output.buffer.expected_size * output.value.dtype.itemsize

    def _fold(self, fold: Fold, times: float) -> None:
        lanes = fold.spread.lanes
        results = _rounds({a: count for a, count in lanes.items() if a not in fold.along})
        self._values([fold.value], lanes, times, fold.value)
        levels = math.log2(fold.sharers)
        self.work.instructions += times * self._barrier
        self.work.instructions += times * results * levels * (4 + self._barrier / 4)

    def _values(
        self,
        roots: list[Value],
        lanes: Mapping[Axis, int],
        times: float,
        own: Value | None = None,
        given: Value | None = None,
        missed: float = 1,
    ) -> None:
        def is_computed(value: Value) -> bool:
            is_fused = bool(value.axes) and value not in self._homes
            return value is not given and (value is own or is_fused)

        for value in ancestors(roots, is_computed):
            count = times * _rounds({a: lanes.get(a, 1) for a in (*value.axes, *value.over)})
            if is_computed(value):
                cost = _ACCESS if value.op == "load" else element_cost(value)
                self.work.instructions += count * cost * (not is_affine(value))
                self.work.iterations += count * bool(value.over)
                if value.op == "load":
                    self.work.bytes += times * _moved(value) * missed
            elif value.axes and value is not given:
                self.work.instructions += count * _ACCESS
                if not self.placement.near[self._homes[value]]:
                    self.work.bytes += times * volume(value.axes) * value.dtype.itemsize * missed


def _moved(access: Value | Store) -> float:
    """Each run of neighbouring elements costs about one sector more than it holds."""
    array = access.array if isinstance(access, Store) else access.attribute
    inner = [
        i for i, stride in zip(access.indices, array.strides, strict=True) if stride in (1, -1)
    ]
    run = volume(inner[-1].axes) if inner else 1
    size = volume(access.axes)
    return size * array.dtype.itemsize + (size / max(run, 1) * _SECTOR if access.axes else 0)
