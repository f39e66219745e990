"""Places a program's intermediates, sharing memory where their lifetimes allow."""

from __future__ import annotations

from tunewright.runtime.program import Program

_LINE = 64


def share_buffers(program: Program) -> tuple[dict[int, int], list[int]]:
    """For the slot of each allocation the number of its buffer, and the buffers' sizes.

    No launch gets one buffer under two slots, which WebGPU would refuse.
    """
    lifetimes = program.lifetimes
    sizes = {n: each.size for n, each in enumerate(program.allocations, program.first_allocation)}
    forever = (0, len(program.launches))
    tenants: list[list[int]] = []
    for slot in sorted(sizes, key=sizes.__getitem__, reverse=True):
        first, last = lifetimes.get(slot, forever)
        for others in tenants:
            spans = (lifetimes.get(other, forever) for other in others)
            if all(end < first or last < start for start, end in spans):
                others.append(slot)
                break
        else:
            tenants.append([slot])
    buffers = {slot: number for number, slots in enumerate(tenants) for slot in slots}
    return buffers, [sizes[slots[0]] for slots in tenants]


def plan_arena(program: Program) -> tuple[dict[int, int], int]:
    """The offset of each intermediate's slot, and the size of the block."""
    lifetimes = program.lifetimes
    sizes = {
        slot: -(-program.allocations[slot - program.first_allocation].size // _LINE) * _LINE
        for slot in lifetimes
    }
    offsets: dict[int, int] = {}
    # Largest first, each in the lowest gap, leaves little unused.
    for slot in sorted(sizes, key=sizes.__getitem__, reverse=True):
        first, last = lifetimes[slot]
        rivals = [n for n in offsets if lifetimes[n][0] <= last and first <= lifetimes[n][1]]
        offset = 0
        for rival in sorted(rivals, key=offsets.__getitem__):
            if offset + sizes[slot] <= offsets[rival]:
                break
            offset = max(offset, offsets[rival] + sizes[rival])
        offsets[slot] = offset
    return offsets, max((offsets[slot] + sizes[slot] for slot in sizes), default=0)
