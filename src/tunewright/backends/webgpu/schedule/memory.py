"""Shares out a workgroup's memory. What finds no room there goes to global scratch."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from tunewright.backends.webgpu.schedule.records import Buffer, Fold, Nest, Schedule, all_steps
from tunewright.ir.analysis import reduction_name, volume
from tunewright.ir.dtypes import DType
from tunewright.ir.ops import REDUCTIONS

_ALIGNMENT = 16
"""WebGPU counts each variable's size in multiples of this."""


class Placement(NamedTuple):
    near: dict[Buffer, int]
    """How many of each buffer's first elements are in workgroup memory."""
    size: int
    """The workgroup memory that is used in all, in bytes."""

    def spills(self, buffer: Buffer) -> bool:
        """Whether it may have elements in global scratch."""
        return not (buffer.is_bounded and self.near[buffer])


def place_buffers(schedule: Schedule, capacity: int) -> Placement:
    """The smallest come first, so that as few as possible are left out."""
    used = sum(_exchanged_bytes(schedule).values())
    near = {}
    for buffer in sorted(schedule.buffers, key=lambda buffer: buffer.expected_size):
        size = _bytes(buffer.dtype, buffer.expected_size)
        fits = used + size <= capacity or not buffer.axes
        near[buffer] = buffer.expected_size if fits else 0
        used += size * fits
    return Placement(near, used)


def _bytes(dtype: DType, count: int) -> int:
    return -(-max(dtype.itemsize, 4) * count // _ALIGNMENT) * _ALIGNMENT


def _exchanged_bytes(schedule: Schedule) -> Counter[object]:
    """Steps hand values between invocations in one array for each type, and one for positions."""
    needs: Counter[object] = Counter()
    for step in all_steps(schedule.steps):
        if isinstance(step, Nest) and step.product:
            dtype = step.product.dot.dtype
            needs |= {dtype: _bytes(dtype, step.product.staged_size)}
        elif isinstance(step, Fold) and step.sharers > 1:
            dtype = step.value.operands[0].dtype
            count = schedule.team * volume(step.spread.unrolled)
            needs |= {dtype: _bytes(dtype, count)}
            if step.value.over and REDUCTIONS[reduction_name(step.value)].locates:
                needs |= {"positions": 4 * count + _ALIGNMENT}
    return needs
