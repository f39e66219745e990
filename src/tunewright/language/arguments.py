"""Takes a kernel's arguments as arrays and numbers, without a copy, or says why it cannot."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import address_of
from tunewright.ir.dtypes import DTYPES, is_half
from tunewright.runtime.execute import is_writable
from tunewright.runtime.overlap import may_overlap, may_overlap_itself
from tunewright.runtime.residence.placement import HOST, adopted, device_of
from tunewright.runtime.signature import ARRAY_TYPES
from tunewright.support.errors import CompileError, DeviceError

_DTYPES = frozenset(DTYPES)


class ReadOnlyError(CompileError, ValueError):
    """It is also the type of error that NumPy raises for a write to a read-only array."""


def as_operand(value: Any, name: str) -> Any:
    """An array on the value's own memory, a number or None. The name is for messages."""
    if value is None or type(value) in (float, bool):
        return value
    if isinstance(value, np.generic):
        _require_dtype(value.dtype, name)
        return np.float32(value) if is_half(value.dtype) else value
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise CompileError(f"{name} is {value}, which does not fit in 64 signed bits")
        return int(value)
    array = adopted(value, name)
    if type(array) not in ARRAY_TYPES:
        array = _as_array(value, name)
    _require_dtype(array.dtype, name)
    return array


def _require_dtype(dtype: Any, name: str) -> None:
    if dtype not in _DTYPES and not is_half(dtype):
        raise CompileError(
            f"{name} has the dtype {dtype}; kernels take bool, integers and floats of up to "
            "64 bits, in this machine's byte order"
        )


def _as_array(value: Any, name: str) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):
            raise CompileError(f"{name} is a masked array; pass its data and its mask separately")
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        return _from_buffer(value, name)
    try:
        if device_of(value) != HOST:
            place = getattr(value, "device", "another device")
            raise DeviceError(f"{name} is on {place}, where kernels cannot run")
        # NumPy has no bfloat16 of its own to read DLPack's into.
        lacks_dlpack = getattr(getattr(value, "dtype", None), "name", "") == "bfloat16"
        return np.asarray(value, copy=False) if lacks_dlpack else _from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as problem:
        raise CompileError(f"{name} cannot be used without a copy: {problem}") from None


def _from_dlpack(value: Any) -> NDArray[Any]:
    """Unless it is told not to, a lender may hand over a copy, in which writes would be lost."""
    try:
        return np.from_dlpack(value, copy=False)
    except TypeError:  # NumPy or the lender is older than that option. The array is read-only.
        return np.from_dlpack(value)


def _from_buffer(value: Any, name: str) -> NDArray[Any]:
    try:
        return np.asarray(memoryview(value))
    except (TypeError, ValueError):
        raise CompileError(
            f"{name} is of type {type(value).__name__}; pass an array or a number, or annotate "
            "the parameter with tw.Const to compile its value in"
        ) from None


def aliases(
    kernel: str, arrays: Mapping[str, NDArray[Any]], written: Collection[str]
) -> dict[str, str]:
    """For each repeat of a view that is written, the name under which it comes first.

    Raises CompileError if a write could land anywhere that the kernel does not expect.
    """
    same: dict[str, str] = {}
    for name in filter(written.__contains__, arrays):
        target = arrays[name]
        if may_overlap_itself(target):
            raise ReadOnlyError(f"{kernel} writes {name}, whose elements overlap; pass a copy")
        if not is_writable(target):
            raise ReadOnlyError(f"{kernel} writes {name}, which is read-only")
        sharing = [other for other, array in arrays.items() if _shares(target, array)]
        for other in sharing:
            if not _is_same_view(target, arrays[other]):
                raise CompileError(
                    f"{kernel} writes {name}, which overlaps {other}; pass a copy of one of them"
                )
        same |= dict.fromkeys(sharing[1:], sharing[0]) if sharing else {}
    return same


def _shares(target: NDArray[Any], other: NDArray[Any]) -> bool:
    return target.size > 0 and (target is other or may_overlap(target, other))


def _is_same_view(a: NDArray[Any], b: NDArray[Any]) -> bool:
    if a is b:
        return True
    steps = zip(a.shape, a.strides, b.strides, strict=False)
    alike = (a.dtype, a.shape, address_of(a)) == (b.dtype, b.shape, address_of(b))
    return alike and all(extent == 1 or ours == theirs for extent, ours, theirs in steps)
