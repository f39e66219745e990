"""Places a program's intermediates, sharing memory where their lifetimes allow."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from itertools import count

from tunewright.runtime.program import Program

_LINE = 64


def share_buffers(program: Program) -> tuple[dict[int, int], list[int]]:
    """For the slot of each allocation the number of its buffer, and the buffers' sizes.

    No launch gets one buffer under two slots, which WebGPU would refuse.
    """
    lifetimes = program.lifetimes
    sizes = {n: each.size for n, each in enumerate(program.allocations, program.first_allocation)}
    forever = (0, len(program.launches))
    rivals = _Rivals({slot: lifetimes.get(slot, forever) for slot in sizes})
    buffers: dict[int, int] = {}
    largest: list[int] = []
    for slot in sorted(sizes, key=sizes.__getitem__, reverse=True):
        taken = {buffers[rival] for rival in rivals.join(slot)}
        buffers[slot] = next(number for number in count() if number not in taken)
        if buffers[slot] == len(largest):
            largest.append(sizes[slot])
    return buffers, largest


def plan_arena(program: Program) -> tuple[dict[int, int], int]:
    """The offset of each intermediate's slot, and the size of the block."""
    lifetimes = program.lifetimes
    sizes = {
        slot: -(-program.allocations[slot - program.first_allocation].size // _LINE) * _LINE
        for slot in lifetimes
    }
    offsets: dict[int, int] = {}
    rivals = _Rivals(lifetimes)
    # Largest first, each in the lowest gap, leaves little unused.
    for slot in sorted(sizes, key=sizes.__getitem__, reverse=True):
        offset = 0
        for rival in sorted(rivals.join(slot), key=offsets.__getitem__):
            if offset + sizes[slot] <= offsets[rival]:
                break
            offset = max(offset, offsets[rival] + sizes[rival])
        offsets[slot] = offset
    return offsets, max((offsets[slot] + sizes[slot] for slot in sizes), default=0)


class _Rivals:
    """Finds the slots whose lifetimes meet. Two that do are both alive when the later starts."""

    def __init__(self, lifetimes: Mapping[int, tuple[int, int]]) -> None:
        self._lifetimes = lifetimes
        self._starts = sorted({first for first, _ in lifetimes.values()})
        self._alive: list[list[int]] = [[] for _ in self._starts]

    def join(self, slot: int) -> set[int]:
        """Gives the slot's rivals among those that joined before it."""
        first, last = self._lifetimes[slot]
        rivals: set[int] = set()
        for alive in self._alive[
            bisect_left(self._starts, first) : bisect_right(self._starts, last)
        ]:
            rivals.update(alive)
            alive.append(slot)
        return rivals
