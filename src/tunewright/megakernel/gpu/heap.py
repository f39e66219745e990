"""Brings the arrays of some dispatches to where the ring program can reach them."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from tunewright.backends.arrays import DeviceArray, address_of, byte_span, empty, window
from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.megakernel.gpu.routines import ROUND

_BYTE, _WORD = np.dtype(np.uint8), 4


@dataclass
class _Stretch:
    """Addresses in which arrays overlap."""

    low: int
    high: int
    arrays: list[Any] = field(default_factory=list)
    written: dict[Hashable, Any] = field(default_factory=dict)
    at: int = 0
    """Where it begins in the heap."""

    def takes(self, low: int, array: Any) -> bool:
        """Neighbours in one buffer are joined too, to save commands."""
        shares_buffer = type(array) is DeviceArray and array.buffer is self.arrays[0].buffer
        return low < self.high + shares_buffer


class Heap:
    """One buffer with copies of NumPy's arrays, and on a device without pointers of all others."""

    def __init__(
        self, backend: GpuBackend, uses: Iterable[tuple[Any, bool]], transient: Container[int] = ()
    ) -> None:
        """Each array comes with whether it is written. `transient` has the ids of buffers."""
        self._memory, self._transient = backend.memory(), transient
        self._has_pointers = backend.has_pointers
        moved = [use for use in uses if use[0].size and self._moves(use[0])]
        self._host = _stretches(use for use in moved if type(use[0]) is np.ndarray)
        self._resident = _stretches(use for use in moved if type(use[0]) is DeviceArray)
        self._shifts: dict[int, int] = {}
        host_size = self._lay_out(self._host, 0)
        self.size = self._lay_out(self._resident, host_size) + ROUND
        self.buffer = empty(self._memory, _BYTE, (self.size,)).buffer
        self._base = self._memory.address(self.buffer)
        data = np.zeros(host_size, _BYTE)
        for stretch in self._host:
            first, size = stretch.arrays[0], stretch.high - stretch.low
            own = window(first, _BYTE, stretch.low - address_of(first), (size,), (1,))
            data[stretch.at : stretch.at + size] = own
        self._memory.write(self.buffer, 0, data)
        for stretch in self._resident:
            self._move(stretch, inwards=True)

    def address(self, array: Any) -> int:
        """Of its first element, on the device."""
        if not self._moves(array):
            return address_of(array)
        return self._base + (address_of(array) + self._shifts[id(array)] if array.size else 0)

    def copy_back(self) -> None:
        """At home only elements are written, never the bytes between them."""
        for stretch in self._resident:
            if stretch.written:
                self._move(stretch, inwards=False)
        if written := [stretch for stretch in self._host if stretch.written]:
            first, last = written[0].at, written[-1].at + written[-1].high - written[-1].low
            data = self._memory.read(self.buffer, first, last - first)
            for array in (array for stretch in written for array in stretch.written.values()):
                offset = self.address(array) - self._base - first
                np.copyto(array, window(data, array.dtype, offset, array.shape, array.strides))

    def _moves(self, array: Any) -> bool:
        return type(array) is np.ndarray or not self._has_pointers

    def _lay_out(self, stretches: list[_Stretch], size: int) -> int:
        """Copies keep their alignment. Those that are written come together, last."""
        stretches.sort(key=lambda stretch: bool(stretch.written))
        for stretch in stretches:
            stretch.at = size + stretch.low % ROUND
            size = -(-(stretch.at + stretch.high - stretch.low) // ROUND) * ROUND
            self._shifts |= dict.fromkeys(map(id, stretch.arrays), stretch.at - stretch.low)
        return size

    def _move(self, stretch: _Stretch, *, inwards: bool) -> None:
        buffer = stretch.arrays[0].buffer
        if id(buffer) not in self._transient:
            home, copy = (
                (buffer, stretch.low - self._memory.address(buffer)),
                (self.buffer, stretch.at),
            )
            source, target = (home, copy) if inwards else (copy, home)
            cast(Any, self._memory).move(*source, *target, stretch.high - stretch.low)


def _stretches(uses: Iterable[tuple[Any, bool]]) -> list[_Stretch]:
    found: list[_Stretch] = []
    for low, high, array, is_written in sorted(map(_span, uses), key=lambda span: span[0]):
        if not (found and found[-1].takes(low, array)):
            found.append(_Stretch(low, high))
        last = found[-1]
        last.high = max(last.high, high)
        last.arrays.append(array)
        if is_written:
            last.written[address_of(array), array.dtype, array.shape, array.strides] = array
    return found


def _span(use: tuple[Any, bool]) -> tuple[int, int, Any, bool]:
    """A device copies whole words."""
    array, address = use[0], address_of(use[0])
    low, high = (address + n for n in byte_span(array.shape, array.strides, array.dtype.itemsize))
    if type(array) is DeviceArray:
        low, high = low - low % _WORD, high + -high % _WORD
    return low, high, *use
