"""Queues one phase: its scratch, its bindings, its uniform words and its grid."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tunewright.backends.arrays import DeviceArray, byte_span, empty
from tunewright.backends.gpu.script import Dispatch
from tunewright.backends.webgpu.host.buffers import Buffer
from tunewright.backends.webgpu.host.pipelines import Pipeline
from tunewright.backends.webgpu.host.placement import Placer, Region, region_of
from tunewright.backends.webgpu.host.storage import WebGpuMemory
from tunewright.backends.webgpu.interface.bindings import Arrangement, usual
from tunewright.backends.webgpu.interface.layout import Layout, Slot, Word
from tunewright.support.errors import DeviceError

_MOST_GROUPS = (1 << 31) - 1
_MOST_ELEMENTS = 1 << 32
_MOST_BIND_GROUPS = 1024
_SCRATCH_BYTES = 64 << 20
"""Groups run in batches that together need no more than this."""
_LOW_WORD = 0xFFFF_FFFF
_LOOPS = re.compile(r"\b(?:loop|while|for)\b[^\n]*\{")


class _Bound(NamedTuple):
    pipeline: Any
    bind_group: Any
    words: list[int]
    """Those that the arrays decide are filled in."""


class _Move(NamedTuple):
    """A region that spends a dispatch in a pack."""

    home: Buffer
    region: Region
    pack: Buffer
    at: int


class LoadedPhase:
    """The device must be held."""

    def __init__(
        self, memory: WebGpuMemory, kernel: str, source: str, entry: str, layout: Layout
    ) -> None:
        self._memory, self._kernel = memory, kernel
        self._source, self._entry, self._layout = source, entry, layout
        capabilities = memory.gpu.capabilities
        watched = memory.gpu.cuts_loops and bool(_LOOPS.search(source))
        self._watch = kernel if watched else None
        self._placer = Placer(capabilities, watched)
        self._pipelines: dict[Arrangement, Pipeline] = {}
        self._scratch = [slot for slot in layout.slots if slot.source[0] == "scratch"]
        words = list(enumerate(layout.words))
        self._given = [(n, word) for n, word in words if word.kind in ("bits", "index", "tiles")]
        self._grid_words = [n for n, word in words if word.kind in ("first", "end", "row")]
        self._pack_words = struct.Struct(f"<{len(words)}I").pack
        # Where the arrangement can be foreseen, a shader that the driver rejects fails to load.
        if len(layout.slots) + watched <= capabilities.storage_bindings:
            arrangement = usual(layout.slots, capabilities.storage_bindings)
            self._pipeline(arrangement._replace(window=self._placer.window, watch_loops=watched))

    def enqueue(self, dispatch: Dispatch) -> None:
        groups = math.prod(dispatch.tiles)
        if groups > _MOST_GROUPS:
            raise DeviceError(f"{self._kernel} has {groups:,} tiles; WebGPU counts to 2**31 - 1")
        batch = self._batch(dispatch.arguments, groups)
        arrays = [self._array(slot, dispatch, batch) for slot in self._layout.slots]
        bound, moves = self._bind(arrays)
        words = bound.words.copy()
        for position, word in self._given:
            words[position] = self._value(word, dispatch)
        for home, region, pack, at in moves:
            self._memory.move(home, region.begin, pack, at, region.size)
        for first in range(0, groups, batch):
            self._dispatch(bound, words, first, min(first + batch, groups))
        for home, region, pack, at in moves:
            if region.written:
                self._memory.move(pack, at, home, region.begin, region.size)

    def _dispatch(self, bound: _Bound, words: list[int], first: int, end: int) -> None:
        rows = -(-(end - first) // self._memory.gpu.capabilities.groups_per_axis)
        row = -(-(end - first) // rows)
        for position, value in zip(self._grid_words, (first, end, row), strict=True):
            words[position] = value
        packed = self._pack_words(*words)
        self._memory.queue.dispatch(
            bound.pipeline, bound.bind_group, packed, (row, rows), self._watch
        )

    def _batch(self, arguments: Sequence[Any], groups: int) -> int:
        """How many groups one dispatch runs."""
        batch = min(groups, self._memory.gpu.capabilities.groups_per_axis**2)
        if each := sum(slot.item * _scratch_length(slot, arguments) for slot in self._scratch):
            batch = min(batch, max(1, min(_SCRATCH_BYTES, self._placer.window) // each))
        return batch

    def _array(self, slot: Slot, dispatch: Dispatch, batch: int) -> DeviceArray:
        if slot.source[0] == "scratch":
            shape = batch, _scratch_length(slot, dispatch.arguments)
            return empty(self._memory, np.dtype(f"u{slot.item}"), shape)
        in_arguments = slot.source[0] == "argument"
        array: Any = dispatch.arguments[slot.source[1]] if in_arguments else dispatch.mailbox
        if not isinstance(array, DeviceArray) or array.memory is not self._memory:
            raise DeviceError(f"{self._kernel} runs on webgpu, but an array is on another device")
        return array

    def _value(self, word: Word, dispatch: Dispatch) -> int:
        if word.kind == "tiles":
            return dispatch.tiles[word.subject]
        scalar = dispatch.arguments[word.subject]
        if word.kind == "bits":
            return int.from_bytes(scalar.tobytes(), "little") >> 32 * word.part & _LOW_WORD
        if abs(int(scalar)) > word.part:
            raise DeviceError(
                f"{self._kernel} counts in 32 bits on webgpu, where {int(scalar):,} is too large "
                f"for a length or an index (at most {word.part:,})"
            )
        return int(scalar) & _LOW_WORD

    def _bind(self, arrays: list[DeviceArray]) -> tuple[_Bound, list[_Move]]:
        known = self._memory.bound
        key = self, *[(a.buffer.block.address, a.offset, a.shape, a.strides) for a in arrays]
        if (bound := known.get(key)) is not None:
            return bound, []
        regions = [self._region(number, array) for number, array in enumerate(arrays)]
        if not self._placer.fits(regions):
            regions = self._placer.share(regions)
        moves: list[_Move] = []
        if not self._placer.fits(regions):
            regions, moves = self._pack(regions, arrays)
        bound = self._place(regions, arrays)
        if not moves:
            if len(known) >= _MOST_BIND_GROUPS:
                known.clear()
            known[key] = bound
        return bound, moves

    def _region(self, number: int, array: DeviceArray) -> Region:
        slot = self._layout.slots[number]
        steps = (stride for n, stride in zip(array.shape, array.strides, strict=True) if n > 1)
        if array.size and any(each % slot.item for each in (array.offset, *steps)):
            raise DeviceError(f"webgpu needs the elements of a {array.dtype} array to be aligned")
        low, high = byte_span(array.shape, array.strides, slot.item)
        return region_of(number, slot, array.buffer.block, array.offset + low, array.offset + high)

    def _pack(
        self, regions: list[Region], arrays: list[DeviceArray]
    ) -> tuple[list[Region], list[_Move]]:
        """Replaces the arrays that move with where they will be."""
        moves = []
        for members in self._placer.choose_packs(regions, self._kernel):
            pack = self._memory.allocate(sum(region.size for region in members))
            whole = Region(pack.block, 0, 0, members[0].cell, False, [])
            for region in members:
                moves.append(_Move(arrays[region.slots[0]].buffer, region, pack, whole.end))
                for slot in region.slots:
                    offset = arrays[slot].offset - region.begin + whole.end
                    arrays[slot] = replace(arrays[slot], buffer=pack, offset=offset)
                whole.end += region.size
                whole.written |= region.written
                whole.slots += region.slots
            regions = [*(region for region in regions if region not in members), whole]
        return regions, moves

    def _place(self, regions: list[Region], arrays: list[DeviceArray]) -> _Bound:
        arrangement, stretches, origins = self._placer.place(regions)
        slots = self._layout.slots
        for region in regions:
            if any(
                (region.end - origins[n]) // slots[n].item > _MOST_ELEMENTS for n in region.slots
            ):
                raise DeviceError(f"an array of {self._kernel} spans over 2**32 elements on webgpu")
        words = [0] * len(self._layout.words)
        for position, (_, kind, slot, dimension) in enumerate(self._layout.words):
            if kind == "start":
                words[position] = (arrays[slot].offset - origins[slot]) // slots[slot].item
            elif kind == "stride":
                words[position] = arrays[slot].strides[dimension] // slots[slot].item
        pipeline = self._pipeline(arrangement)
        return _Bound(pipeline.handle, pipeline.bind(stretches), [w & _LOW_WORD for w in words])

    def _pipeline(self, arrangement: Arrangement) -> Pipeline:
        if arrangement not in self._pipelines:
            self._pipelines[arrangement] = Pipeline(
                self._memory, self._kernel, self._source, self._entry, self._layout, arrangement
            )
        return self._pipelines[arrangement]


def _scratch_length(slot: Slot, arguments: Sequence[Any]) -> int:
    _, constant, *positions = slot.source
    return int(constant) * math.prod(max(0, int(arguments[position])) for position in positions)
