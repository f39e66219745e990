"""Estimates a phase's time from its blocks: the slowest of memory, arithmetic and waiting."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tunewright.backends.gpu.phases import Phase
from tunewright.backends.triton.knobs import Plan
from tunewright.backends.triton.schedule.blocks import Blocks, block_size, contiguous_axes
from tunewright.backends.triton.schedule.products import Product, matrix_product
from tunewright.backends.triton.schedule.rolling import roll_axes
from tunewright.ir.analysis import element_cost
from tunewright.ir.dtypes import FLOAT32, is_half
from tunewright.ir.nodes import Array, Axis, Block, Loop, Span, Store, Value
from tunewright.ir.ops import POINTWISE

LAUNCH_NS = 2000
_MEMORY_WAIT_NS, _WARP_MEETING_NS, _GROUP_MEETING_NS, _GROUP_START_NS = 600, 30, 100, 60
_CACHE_SPEEDUP, _CACHE_BYTES, _SECTOR_BYTES = 3, 32 << 20, 32
_WHILE_ITERATIONS, _USUAL_WARPS, _TAIL_SHARE = 32, 4, 0.1
_SHUFFLE_COST, _FLOAT64_FUNCTION_REGISTERS = 8, 40
_RESIDENT_GROUPS, _THREAD_REGISTERS, _BASE_REGISTERS = 32, 255, 24
_SERIAL_SHARE = 0.2
"""How much of the lesser costs is not hidden behind the greatest."""


class Estimate(NamedTuple):
    nanoseconds: float
    bytes_per_group: int
    ops_per_group: int
    memory_share: float
    """Of the time for memory and arithmetic together."""


def estimate(phase: Phase, plan: Plan) -> Estimate:
    blocks = Blocks(phase.definition.body, plan, trust_hints=True)
    body = roll_axes(phase.definition, blocks)[0].body
    work, groups = _Work(plan), 1
    if phase.loop and isinstance(grid := body[-1], Loop):
        body, groups = [*body[:-1], *grid.body], _trips(grid.spans)
    work.add(body, 1)

    target, knobs = plan.target, plan.knobs
    registers = _BASE_REGISTERS + work.registers
    resident = min(
        _RESIDENT_GROUPS,
        target.resident_threads // plan.threads,
        target.registers // (plan.threads * min(registers, _THREAD_REGISTERS)),
        target.shared_memory // max(blocks.shared_bytes(), 1),
    )
    turns = math.ceil(groups / target.processors)
    moved = sum(work.traffic.values())
    fetched = sum(_fetched(array, size * groups, plan) for array, size in work.traffic.items())
    memory = max(fetched, moved * turns * target.processors / _CACHE_SPEEDUP) / target.bandwidth
    arithmetic = work.nanoseconds * turns * target.processors
    waiting = work.waiting * math.ceil(turns / max(resident, 1)) + _GROUP_START_NS * turns / 8
    *lesser, greatest = sorted([memory, arithmetic, waiting])
    spilling = max(1, registers / min(_THREAD_REGISTERS, target.registers // plan.threads)) ** 2
    # A persistent grid wins only where tiles are uneven, which the model cannot see.
    time = (greatest + _SERIAL_SHARE * sum(lesser)) * spilling * (1.05 if knobs.persistent else 1)
    # The last groups run on a device that is half idle.
    time += moved * target.processors / target.bandwidth * _TAIL_SHARE * (knobs.stages == 1)
    time *= 1 + 0.005 * abs(math.log2(knobs.warps / _USUAL_WARPS))
    share = memory / (memory + arithmetic) if memory else 0
    return Estimate(LAUNCH_NS + time, int(moved), int(work.ops), share)


def _fetched(array: Array, traffic: float, plan: Plan) -> float:
    """What comes from memory itself. A large array that is read again may have left the cache."""
    again = max(traffic - array.hint, 0) * min(array.hint / _CACHE_BYTES, 1)
    return min(traffic, array.hint) + again / (4 * plan.knobs.band or 8)


def _trips(spans: Iterable[Span]) -> int:
    return math.prod(max(math.ceil(span.hint / (span.size or 1)), 1) for span in spans)


def _volume(axes: Iterable[Axis]) -> int:
    return math.prod(map(block_size, axes))


class _Work:
    """Of one group."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.traffic: dict[Array, float] = defaultdict(float)
        self.ops = self.waiting = 0.0
        self.nanoseconds = 0.0
        """Of arithmetic, if the whole device shared it."""
        self.registers = 0
        self._looped: set[Axis] = set()

    def add(self, block: Block, times: float) -> None:
        values = [statement for statement in block if isinstance(statement, Value)]
        products = {v: matrix_product(v, block_size, self._plan.target) for v in values}
        if any(value.op == "load" for value in values):
            ahead = self._plan.knobs.stages if any(products.values()) else 1
            self.waiting += times * _MEMORY_WAIT_NS / ahead
        held = 0
        for statement in block:
            if isinstance(statement, Loop):
                trips = _WHILE_ITERATIONS if statement.kind == "while" else _trips(statement.spans)
                self._looped.update(span.axis for span in statement.spans)
                self.add(statement.body, times * trips)
            elif isinstance(statement, Store):
                self._access(statement, statement.array, times)
            elif isinstance(statement, Value):
                if product := products[statement]:
                    held += self._product(product, times)
                else:
                    self._value(statement, times, beside_product=any(products.values()))
        self.registers = max(self.registers, held)

    def _access(self, access: Value | Store, array: Array, times: float) -> None:
        item = array.dtype.itemsize
        run = item * max(map(block_size, contiguous_axes(access)), default=1)
        self.traffic[array] += times * _volume(access.axes) * item * (1 + _SECTOR_BYTES / run)

    def _value(self, value: Value, times: float, *, beside_product: bool) -> None:
        plan, elements = self._plan, _volume((*value.axes, *value.over))
        words = max(value.dtype.itemsize // 4, 1) if value.dtype.kind == "f" else 1
        if value.op == "load":
            self._access(value, value.attribute, times)
        if not beside_product:
            is_long = words > 1 and value.op in POINTWISE and POINTWISE[value.op].is_elementary
            each = _FLOAT64_FUNCTION_REGISTERS if is_long else 2 * words
            self.registers = max(self.registers, each * elements // plan.threads)
        # Over a loop's axis, threads usually keep their own results until the loop ends.
        sharers = min(
            _volume(a for a in value.over if a not in self._looped) // 4, plan.target.warp_size
        )
        if sharers > 1:
            self.waiting += times * (
                _WARP_MEETING_NS if plan.knobs.warps == 1 else _GROUP_MEETING_NS
            )
            shuffles = times * _volume(value.axes) * sharers * math.log2(sharers)
            self.nanoseconds += shuffles * _SHUFFLE_COST / plan.target.vector_speed
        is_free = beside_product and value.op == "cast"
        ops = 0 if is_free else times * element_cost(value)
        self.ops += ops * elements
        self.nanoseconds += ops * words * max(elements, plan.threads) / plan.target.vector_speed

    def _product(self, product: Product, times: float) -> int:
        """Gives the registers that it takes."""
        plan, target, dtype = self._plan, self._plan.target, product.left.dtype
        rows, inner, columns = map(_volume, product.sides)
        results = _volume(product.batch) * rows * columns
        each = results / plan.threads
        if is_half(dtype) or (dtype == FLOAT32 and plan.uses_tf32):
            reuse = rows * columns / (rows + columns)
            speed = target.matrix_speed * 2 / dtype.itemsize * reuse / (reuse + 16)
            speed *= inner / (inner + 8) * (1 if rows >= target.matrix_rows else 0.6)
            registers = 1.25 * each
        else:  # Each thread also holds its rows and columns of both factors.
            side = math.sqrt(each)
            speed = (
                target.vector_speed * 4 / dtype.itemsize * side / (side + 2) * inner / (inner + 2)
            )
            registers = (each + side * inner / 2) * dtype.itemsize / 4
        self.ops += 2 * times * results * inner
        self.nanoseconds += times * results * inner / speed
        return int(registers)
