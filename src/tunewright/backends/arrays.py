"""An array that lives in a device's own memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.at_home import HOME_COPY, ComputesAtHome
from tunewright.backends.indexing import indexed
from tunewright.ir.dtypes import DType

if TYPE_CHECKING:
    from tunewright.backends.protocol import Memory


@dataclass(eq=False, repr=False, slots=True, weakref_slot=True)
class DeviceArray(ComputesAtHome):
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

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def device(self) -> str:
        return self.memory.device

    @property
    def T(self) -> Any:
        if home_copy := HOME_COPY.get():
            return home_copy(self).T
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    def __repr__(self) -> str:
        return f"<{self.dtype}[{','.join(map(str, self.shape))}] on {self.device}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self!r} has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if home_copy := HOME_COPY.get():
            return home_copy(self)[index]
        shape, strides, offset = indexed(self.shape, self.strides, index)
        view = replace(self, shape=shape, strides=strides, offset=self.offset + offset)
        if shape or ... in (index if type(index) is tuple else (index,)):
            return view
        # As in NumPy, one element is a value, and no view.
        buffer = self.memory.copy(self.buffer, view.offset, self.dtype.itemsize)
        return as_scalar(replace(view, buffer=buffer, offset=0))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __reduce__(self) -> Any:
        raise TypeError(f"{self!r} cannot be pickled or copied; bring it home with np.asarray")

    def __dlpack__(self, **options: Any) -> Any:
        if options.get("copy") is False and (not self.writable or min(self.strides, default=0) < 0):
            raise BufferError("a read-only or reversed array can be lent only as a copy")
        return self._for_dlpack().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return replace(self, shape=(0,), strides=(0,))._for_dlpack().__dlpack_device__()

    def _for_dlpack(self) -> Any:
        if (dlpack := getattr(self.memory, "dlpack", None)) is None:
            raise BufferError(f"{self.device} cannot share its arrays through DLPack")
        return dlpack(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if home_copy := HOME_COPY.get():
            return np.array(home_copy(self), dtype, copy=copy)
        if copy is False:
            raise ValueError(f"an array on {self.memory.device} cannot come home without a copy")
        return download(self).astype(dtype or self.dtype, copy=False)


def download(array: DeviceArray) -> NDArray[Any]:
    """What the device holds now, in the same layout."""
    low, high = byte_span(array.shape, array.strides, array.dtype.itemsize)
    if low == high:
        return np.empty(array.shape, array.dtype)
    data = array.memory.read(array.buffer, array.offset + low, high - low)
    data = data if data.flags.writeable else data.copy()
    return np.ndarray(array.shape, array.dtype, data.data, -low, array.strides)


def as_scalar(fresh: Any) -> Any:
    """An array of no dimensions that nothing else can write, as a value that never changes."""
    return replace(fresh, writable=False) if type(fresh) is DeviceArray else fresh[()]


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


def outline_at(array: DeviceArray, address: int) -> NDArray[Any]:
    """The layout at a made-up address, for NumPy's test of overlap. It must never be read."""
    return np.asarray(_Described(None, (address, True), array.dtype, array.shape, array.strides))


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
