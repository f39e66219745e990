"""Places temporaries so that sharing memory makes no independent launch wait."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from tunewright.runtime.program import KernelCall, peak_of
from tunewright.runtime.tasks.ancestry import Ancestry

_LINE = 64
_GAP = 8 * _LINE
"""A core fetches past the end of a block, and would take lines that another is writing."""
_MODEST_BYTES = 16 << 20
_MOST_IDLE = 256


class Workspace(NamedTuple):
    blocks: dict[int, int]
    """For the slot of each temporary, the block at whose start it lies."""
    offsets: list[int]
    size: int


def plan_workspace(calls: Sequence[KernelCall], sizes: Mapping[int, int]) -> Workspace:
    """`sizes` has the temporaries' slots.

    A block passes to a launch that follows all its last users anyway. Only when the workspace
    would outgrow twice what launches in turn need does it pass to one that must then wait.
    """
    users: dict[int, list[int]] = defaultdict(list)
    for number, call in enumerate(calls):
        for slot in call.slots & sizes.keys():
            users[slot].append(number)
    born, dying = defaultdict(list), defaultdict(list)
    for slot, numbers in users.items():
        born[numbers[0]].append(slot)
        dying[numbers[-1]].append(slot)
    peak = peak_of((sizes[slot], numbers[0], numbers[-1]) for slot, numbers in users.items())
    pool = _Blocks(_data_flow(calls), max(_MODEST_BYTES, 2 * peak))
    blocks: dict[int, int] = {}
    for number in range(len(calls)):
        for slot in sorted(born[number], key=sizes.__getitem__, reverse=True):
            blocks[slot] = pool.take(-(-sizes[slot] // _LINE) * _LINE, number)
        pool.idle |= {blocks[slot]: users[slot] for slot in dying[number]}
    *offsets, size = accumulate((size + _GAP for size in pool.sizes), initial=0)
    return Workspace(blocks, offsets, size)


def _data_flow(calls: Iterable[KernelCall]) -> Ancestry:
    ancestry, writers = Ancestry(), dict[int, int]()
    for number, call in enumerate(calls):
        ancestry.add({writers[slot] for slot in call.slots if slot in writers})
        writers |= dict.fromkeys(call.written_slots, number)
    return ancestry


class _Blocks:
    def __init__(self, ancestry: Ancestry, most_bytes: int) -> None:
        self._ancestry, self._room = ancestry, most_bytes
        self.sizes: list[int] = []
        self.idle: dict[int, list[int]] = {}
        """The last users of each block that has no tenant, longest idle first."""

    def take(self, size: int, launch: int) -> int:
        sizes, precedes = self.sizes, self._ancestry.precedes
        # The block that was left last is the likeliest to be in cache.
        offered = [
            block
            for block, users in reversed(self.idle.items())
            if precedes(users[-1], launch) and all(precedes(user, launch) for user in users)
        ]
        fitting = [block for block in offered if size <= 2 * sizes[block] <= 8 * size]
        if not fitting and (size > self._room or len(self.idle) >= _MOST_IDLE):
            fitting = list(self.idle)
        if fitting:
            block = min(fitting, key=lambda n: (sizes[n] < size, abs(sizes[n] - size)))
            del self.idle[block]
        else:
            block = len(sizes)
            sizes.append(0)
        self._room -= max(size - sizes[block], 0)
        sizes[block] = max(size, sizes[block])
        return block
