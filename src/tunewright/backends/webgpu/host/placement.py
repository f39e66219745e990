"""Fits a dispatch's arrays into the adapter's bindings.

An array larger than a binding gets a row of them. If there are too few, neighbours in one buffer
share theirs, and then the smallest arrays are copied into one buffer for the dispatch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.host.buffers import Block, Stretch, round_up, window_size
from tunewright.backends.webgpu.interface.bindings import Arrangement, Binding
from tunewright.backends.webgpu.interface.layout import Slot
from tunewright.support.errors import DeviceError

_WIDEST_CELL = 8


@dataclass(eq=False)
class Region:
    """Bytes of a block that are bound together, and the slots whose elements lie there."""

    block: Block
    begin: int
    end: int
    cell: str
    written: bool
    slots: list[int]

    @property
    def size(self) -> int:
        return self.end - self.begin

    def overlaps(self, other: Region) -> bool:
        return self.block is other.block and self.begin < other.end and other.begin < self.end


class Placement(NamedTuple):
    arrangement: Arrangement
    stretches: list[Stretch]
    """For each binding."""
    origins: list[int]
    """For each slot, the byte of its block that its first binding begins with."""


def region_of(number: int, slot: Slot, block: Block, begin: int, end: int) -> Region:
    if begin == end:
        begin, end = 0, 1  # Nothing will be touched, but a binding cannot be empty.
    begin, end = begin // _WIDEST_CELL * _WIDEST_CELL, round_up(end, _WIDEST_CELL)
    return Region(block, begin, end, slot.cell, slot.written, [number])


class Placer:
    def __init__(self, capabilities: Capabilities, watch_loops: bool) -> None:
        self.window = window_size(capabilities)
        self._capabilities, self._watch_loops = capabilities, watch_loops
        self._most = capabilities.storage_bindings - watch_loops

    def fits(self, regions: Sequence[Region]) -> bool:
        return sum(map(self._count, regions)) <= self._most

    def share(self, regions: Sequence[Region]) -> list[Region]:
        """Joins regions of one block wherever that saves a binding."""
        joined: list[Region] = []
        for region in sorted(regions, key=lambda r: (r.block.address, r.cell, r.begin)):
            last = joined[-1] if joined else None
            if last and (last.block, last.cell) == (region.block, region.cell):
                end, written = max(last.end, region.end), last.written or region.written
                slots = last.slots + region.slots
                both = Region(last.block, last.begin, end, last.cell, written, slots)
                if self._count(both) < self._count(last) + self._count(region):
                    joined[-1] = both
                    continue
            joined.append(region)
        return sorted(joined, key=lambda region: min(region.slots))

    def choose_packs(self, regions: Sequence[Region], kernel: str) -> list[list[Region]]:
        """Sets of regions that, each copied into one buffer, leave few enough bindings."""

        def needs(pack: list[Region]) -> int:
            return -(-sum(region.size for region in pack) // self.window)

        def saving(pack: list[Region]) -> int:
            return sum(map(self._count, pack)) - needs(pack)

        # Copying a region back would undo what was stored between its elements through another.
        written = [region for region in regions if region.written]
        pinned = {a for a in written for b in written if a is not b and a.overlaps(b)}
        movable = [region for region in regions if region not in pinned]
        needed = sum(map(self._count, regions))
        packs: dict[str, list[Region]] = {}
        for region in sorted(movable, key=lambda region: region.size * (1 + region.written)):
            packs.setdefault(region.cell, []).append(region)
            if needed - sum(map(saving, packs.values())) <= self._most:
                return [pack for pack in packs.values() if saving(pack)]
        raise DeviceError(
            f"{kernel} uses {sum(region.size for region in regions):,} bytes of arrays at once, "
            f"which takes {needed - sum(map(saving, packs.values()))} storage bindings; this "
            f"WebGPU adapter has {self._most} to spare (max-storage-buffers-per-shader-stage) of "
            f"{self.window:,} bytes each (max-storage-buffer-binding-size)"
        )

    def place(self, regions: Sequence[Region]) -> Placement:
        # WebGPU lets no dispatch bind one buffer both to read and to write.
        written = {region.block for region in regions if region.written}
        bindings: list[Binding] = []
        stretches: list[Stretch] = []
        found: dict[int, tuple[range, int]] = {}
        for region in regions:
            starts = self._starts(region)
            place = range(len(bindings), len(bindings) + len(starts))
            found.update(dict.fromkeys(region.slots, (place, starts[0])))
            for start in starts:
                bindings.append(Binding(region.cell, region.block in written))
                stretches += region.block.stretches(start, min(self.window, region.end - start))
        places = [found[slot][0] for slot in sorted(found)]
        origins = [found[slot][1] for slot in sorted(found)]
        arrangement = Arrangement(tuple(bindings), tuple(places), self.window, self._watch_loops)
        return Placement(arrangement, stretches, origins)

    def _count(self, region: Region) -> int:
        return len(self._starts(region))

    def _starts(self, region: Region) -> range:
        """Where its bindings begin. None of them crosses from one piece of a block to the next."""
        piece = region.block.piece_size
        in_one_piece = region.begin // piece == (region.end - 1) // piece
        step = self._capabilities.binding_alignment if in_one_piece else self.window
        return range(region.begin // step * step, region.end, self.window)
