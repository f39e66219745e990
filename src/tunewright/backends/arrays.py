"""An array that lives in a device's own memory."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tunewright.ir.dtypes import DType

if TYPE_CHECKING:
    from tunewright.backends.protocol import Memory


@dataclass(eq=False, slots=True, weakref_slot=True)
class DeviceArray:
    """The offset of its first element in the buffer, and its strides, are in bytes."""

    memory: Memory
    buffer: Any
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    writable: bool = True

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"an array on {self.memory.device} cannot come home without a copy")
        low, high = byte_span(self.shape, self.strides, self.dtype.itemsize)
        if low == high:
            return np.empty(self.shape, dtype or self.dtype)
        data = self.memory.read(self.buffer, self.offset + low, high - low)
        data = data if data.flags.writeable else data.copy()
        home: NDArray[Any] = np.ndarray(self.shape, self.dtype, data.data, -low, self.strides)
        return home.astype(dtype or self.dtype, copy=False)


def empty(memory: Memory, dtype: DType, shape: tuple[int, ...]) -> DeviceArray:
    """A fresh array in C order."""
    strides = tuple(dtype.itemsize * math.prod(shape[n + 1 :]) for n in range(len(shape)))
    buffer = memory.allocate(dtype.itemsize * math.prod(shape))
    return DeviceArray(memory, buffer, dtype, shape, strides)


def address_of(array: Any) -> int:
    """Of the first element, in the array's own memory."""
    if type(array) is DeviceArray:
        return array.memory.address(array.buffer) + array.offset
    return int(array.__array_interface__["data"][0])


def window(
    base: NDArray[Any], dtype: DType, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> NDArray[Any]:
    """Any view of a NumPy array's memory. The offset counts from its first element."""
    start, read_only = base.__array_interface__["data"]
    described = _Described(base, (start + offset, read_only), dtype, shape, strides)
    return np.asarray(described).view(dtype)


class _Described:
    """Describes memory to NumPy, and keeps its owner alive."""

    def __init__(
        self,
        owner: object,
        data: tuple[int, bool],
        dtype: DType,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
    ) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": data,
            "typestr": f"u{dtype.itemsize}",
            "shape": shape,
            "strides": strides,
        }


def byte_span(shape: tuple[int, ...], strides: tuple[int, ...], item: int) -> tuple[int, int]:
    """From where to where the elements lie, counted from the first."""
    if 0 in shape:
        return 0, 0
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0) + item
