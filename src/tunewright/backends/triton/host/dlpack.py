"""Reads DLPack capsules. PyTorch's own reader takes neither negative strides nor read-only data."""

from __future__ import annotations

import ctypes
import math
from typing import Any, NamedTuple

from tunewright.backends.triton.host.buffers import named_dtype
from tunewright.ir.dtypes import DType
from tunewright.support.errors import CompileError

CPU, CUDA, ROCM, CUDA_MANAGED = 1, 2, 10, 13
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_READ_ONLY, _COPIED = 1, 2


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("kind", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Borrowed(NamedTuple):
    capsule: object
    """Left unconsumed, so that its own destructor gives the memory back to the lender."""
    pointer: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    writable: bool


def borrow(foreign: Any, stream: int | None) -> Borrowed:
    """The lender makes the stream wait until the contents are ready."""
    try:
        capsule = foreign.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = foreign.__dlpack__(stream=stream)
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    writable = not is_immutable(foreign)
    if name == b"dltensor_versioned":
        versioned = _VersionedTensor.from_address(address)
        if versioned.major != 1:
            raise BufferError(f"version {versioned.major} of DLPack is not supported")
        tensor = versioned.tensor
        writable = writable and not versioned.flags & (_READ_ONLY | _COPIED)
    else:
        tensor = _Tensor.from_address(address)
    dtype = _dtype(tensor)
    shape = tuple(tensor.shape[n] for n in range(tensor.rank))
    steps = [
        tensor.strides[n] if tensor.strides else math.prod(shape[n + 1 :])
        for n in range(tensor.rank)
    ]
    strides = tuple(step * dtype.itemsize for step in steps)
    pointer = (tensor.data or 0) + tensor.byte_offset
    return Borrowed(capsule, pointer, dtype, shape, strides, writable)


def is_immutable(foreign: Any) -> bool:
    """JAX does not set DLPack's flag, and has a `__setitem__` that only raises."""
    return not hasattr(foreign, "__setitem__") or library_of(foreign) in ("jax", "jaxlib")


def library_of(foreign: Any) -> str:
    return type(foreign).__module__.partition(".")[0]


def _dtype(tensor: _Tensor) -> DType:
    kind = _KINDS.get(tensor.kind)
    if kind is None or tensor.lanes != 1:
        raise CompileError(f"arrays of DLPack's type {tensor.kind} are not supported")
    return named_dtype(kind if kind == "bool" else f"{kind}{tensor.bits}")
