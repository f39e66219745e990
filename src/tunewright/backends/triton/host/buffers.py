"""Device memory as an address and the object that keeps it alive, and its views in PyTorch."""

from __future__ import annotations

import ctypes
import functools
import importlib
from typing import Any

import numpy as np
import torch

from tunewright.backends.arrays import DeviceArray
from tunewright.ir.dtypes import DTYPES, DType
from tunewright.support.errors import CompileError


class Buffer:
    """Memory that a tensor owns. Offsets count from that tensor's first element."""

    __slots__ = ("owner", "pointer")

    def __init__(self, pointer: int, owner: Any) -> None:
        self.pointer = pointer
        self.owner = owner

    def bytes(self, offset: int, size: int) -> torch.Tensor:
        owner: torch.Tensor = self.owner
        start = int(owner.storage_offset()) * owner.element_size() + offset
        empty = torch.empty(0, dtype=torch.uint8, device=owner.device)
        return empty.set_(owner.untyped_storage(), start, (size,), (1,))

    def view(
        self, dtype: torch.dtype, shape: tuple[int, ...], steps: list[int], offset: int
    ) -> torch.Tensor:
        """Steps are in elements, and none is negative."""
        owner: torch.Tensor = self.owner
        item = dtype.itemsize
        start = (int(owner.storage_offset()) * owner.element_size() + offset) // item
        if owner.dtype is dtype:
            return owner.as_strided(shape, steps, start)  # Shares the owner's version counter.
        empty = torch.empty(0, dtype=dtype, device=owner.device)
        return empty.set_(owner.untyped_storage(), start, shape, steps)


Layout = tuple[DType, tuple[int, ...], tuple[int, ...]]
"""The dtype, the shape and the strides in bytes."""


class Fresh(Buffer):
    """Memory that was allocated here. Its tensor has the `layout`, until a caller is given it."""

    __slots__ = ("layout", "size")

    def __init__(self, owner: torch.Tensor, size: int, layout: Layout | None) -> None:
        self.pointer = owner.data_ptr()
        self.owner = owner
        self.size = size
        self.layout = layout


def host_bytes(address: int, size: int, owner: object = None) -> torch.Tensor:
    """A tensor over host memory, which may be read-only. It keeps the owner alive."""
    data: Any = (ctypes.c_uint8 * size).from_address(address)
    data.owner = owner
    return torch.frombuffer(data, dtype=torch.uint8)


def as_tensor(array: DeviceArray) -> torch.Tensor:
    """A view, unless a stride is negative: PyTorch has no such view, so that takes a copy."""
    tensor, reversed_dimensions = forwards(array)
    return tensor.flip(reversed_dimensions) if reversed_dimensions else tensor


def forwards(array: DeviceArray) -> tuple[torch.Tensor, list[int]]:
    """A view of the elements in order of rising address, and the dimensions reversed for that."""
    item, offset, steps, reversed_dimensions = array.dtype.itemsize, array.offset, [], []
    for dimension, (extent, stride) in enumerate(zip(array.shape, array.strides, strict=True)):
        if stride < 0 and extent > 1:
            offset += (extent - 1) * stride
            reversed_dimensions.append(dimension)
        steps.append(abs(stride) // item)
    if 0 in array.shape:
        offset = 0
    view = array.buffer.view(torch_dtype(array.dtype), array.shape, steps, offset)
    return view, reversed_dimensions


@functools.cache
def torch_dtype(dtype: DType) -> torch.dtype:
    found: torch.dtype = getattr(torch, dtype.name)
    return found


def named_dtype(name: str) -> DType:
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
    elif name != "float16" and name not in (each.name for each in DTYPES):
        raise CompileError(f"arrays of {name} are not supported")
    dtype: DType = np.dtype(name)
    return dtype
