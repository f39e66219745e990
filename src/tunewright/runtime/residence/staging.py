"""Lends NumPy arrays to a device for one call: copies in what launches use, and back what they
write."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray, address_of, byte_span, download, window
from tunewright.backends.protocol import Memory
from tunewright.runtime.program import View
from tunewright.support.errors import DeviceError

_BYTE = np.dtype(np.uint8)

Fetch = Callable[[Memory, NDArray[np.uint8], bool], Any]
"""Gives a buffer that holds these bytes, told whether it is going to be written."""


class Staged:
    """`arrays` has a twin on the device for each view. Its slots count the `values`.

    The arrays that are written share no element with others, so each can have its own buffer.
    They are copied in too, since a kernel need not write all of one.
    """

    def __init__(
        self,
        memory: Memory,
        views: Iterable[View],
        written: Collection[View],
        values: Sequence[Any],
        fetch: Fetch | None = None,
    ) -> None:
        self._fetch: Fetch = fetch or (lambda memory, data, _: uploaded(memory, data))
        self._memory, self._values, self._written = memory, values, written
        self.arrays: dict[View, DeviceArray] = {}
        by_slot: dict[int, list[View]] = defaultdict(list)
        for view in dict.fromkeys(views):
            by_slot[view.slot].append(view)
        self._only_read: dict[tuple[int, int], Any] = {}
        for own in by_slot.values():
            is_written = any(view in written for view in own)
            if all(map(_is_aligned, own)):
                self._copy_span(own, is_written)
            elif is_written and own[1:]:
                raise DeviceError(
                    f"{memory.device} cannot write to an array whose strides are not multiples of "
                    "its item size, beside other views of it; pass a copy"
                )
            else:
                self.arrays |= {view: self._respaced(view) for view in own}

    def copy_back(self) -> None:
        """Only elements are written, never the bytes between them."""
        for view in self._written:
            if view in self.arrays and 0 not in view.shape:
                np.copyto(self._at_home(view), download(self.arrays[view]))

    def _at_home(self, view: View) -> NDArray[Any]:
        return window(self._values[view.slot], *view[1:])

    def _copy_span(self, views: list[View], is_written: bool) -> None:
        base = self._values[views[0].slot]
        spans = [
            [view.offset + end for end in byte_span(view.shape, view.strides, view.dtype.itemsize)]
            for view in views
            if 0 not in view.shape
        ] or [[0, 0]]
        low, high = min(span[0] for span in spans), max(span[1] for span in spans)
        place = address_of(base) + low, high - low
        buffer = None if is_written else self._only_read.get(place)
        if buffer is None:
            data = window(base, _BYTE, low, (high - low,), (1,))
            buffer = self._fetch(self._memory, data, is_written)
        if not is_written:
            self._only_read[place] = buffer
        for view in views:
            offset = 0 if 0 in view.shape else view.offset - low
            self.arrays[view] = DeviceArray(
                self._memory, buffer, view.dtype, view.shape, view.strides, offset
            )

    def _respaced(self, view: View) -> DeviceArray:
        """Devices count strides in elements. Those that already do may be compiled in, and stay."""
        item = view.dtype.itemsize
        strides = [0 if stride % item else stride for stride in view.strides]
        for dimension in reversed(range(len(strides))):
            if view.strides[dimension] % item:
                low, high = byte_span(view.shape, tuple(strides), item)
                strides[dimension] = high - low
        return upload(self._memory, self._at_home(view), tuple(strides))


def upload(memory: Memory, array: NDArray[Any], strides: tuple[int, ...]) -> DeviceArray:
    """A copy of the array on the device, laid out with these strides."""
    low, high = byte_span(array.shape, strides, array.itemsize)
    if strides == array.strides or not array.size:
        data = window(array, _BYTE, low, (high - low,), (1,))
    else:
        data = np.empty(high - low, _BYTE)
        np.copyto(window(data, array.dtype, -low, array.shape, strides), array)
    return DeviceArray(memory, uploaded(memory, data), array.dtype, array.shape, strides, -low)


def upload_dense(memory: Memory, array: NDArray[Any]) -> DeviceArray:
    """A copy without gaps, whose dimensions keep their order in memory."""
    if array.flags.c_contiguous or 0 in array.strides:
        order = list(range(array.ndim))
    else:
        order = sorted(range(array.ndim), key=lambda dimension: -abs(array.strides[dimension]))
    strides, step = [0] * array.ndim, array.itemsize
    for dimension in reversed(order):
        strides[dimension], step = step, step * max(array.shape[dimension], 1)
    return upload(memory, array, tuple(strides))


def overwrite(target: DeviceArray, source: NDArray[Any]) -> None:
    """Gives a device's array new elements, and keeps what lies between them."""
    low, high = byte_span(target.shape, target.strides, target.dtype.itemsize)
    if low < high:
        data = np.array(target.memory.read(target.buffer, target.offset + low, high - low))
        np.copyto(window(data, target.dtype, -low, target.shape, target.strides), source)
        target.memory.write(target.buffer, target.offset + low, data)


def uploaded(memory: Memory, data: NDArray[np.uint8]) -> Any:
    buffer = memory.allocate(data.size)
    if data.size:
        memory.write(buffer, 0, data)
    return buffer


def _is_aligned(view: View) -> bool:
    return not any(step % view.dtype.itemsize for step in (view.offset, *view.strides))
