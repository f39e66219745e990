"""Constants and layouts as JSON. A value is null, a bool, an int, a string or `[kind, ...]`."""

from __future__ import annotations

import struct
from collections import namedtuple
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.artifacts.container import Payloads, payload_in, payload_name
from tunewright.artifacts.fields import Malformed, fields, integer, listed, natural, one_of, require
from tunewright.backends.arrays import DeviceArray, byte_span, download
from tunewright.ir.dtypes import COMPLEX64, COMPLEX128, DTYPES, DType
from tunewright.runtime.program import Allocation
from tunewright.support.errors import ArtifactError

_DTYPES: dict[str, DType] = {
    d.name: d for d in (*DTYPES, COMPLEX64, COMPLEX128, np.dtype(np.float16))
}
TYPES: dict[str, type] = {
    **{kind.__name__: kind for kind in (bool, int, float, complex)},
    **{f"numpy.{name}": dtype.type for name, dtype in _DTYPES.items()},
    **{"numpy.longlong": np.longlong, "numpy.ulonglong": np.ulonglong},
}
TYPE_NAMES = {kind: name for name, kind in reversed(TYPES.items())}
_MOST_DIMENSIONS = 64


def dtype_name(dtype: DType) -> str:
    if not dtype.isnative or dtype.name not in (*_DTYPES, "bfloat16"):
        raise ArtifactError(f"the dtype {dtype} cannot be stored")
    return dtype.name


def read_dtype(name: Any) -> DType:
    if name == "bfloat16":
        import ml_dtypes

        half: DType = np.dtype(ml_dtypes.bfloat16)
        return half
    return _DTYPES[one_of(name, _DTYPES, "a dtype")]


def layout_fields(array: Any) -> list[Any]:
    return [dtype_name(array.dtype), list(map(int, array.shape)), list(map(int, array.strides))]


def read_layout(stored: Any) -> Allocation:
    dtype, shape, strides = listed(stored, "a layout", 3)
    require(len(listed(shape, "a shape")) <= _MOST_DIMENSIONS, "a shape is too long")
    return Allocation(
        read_dtype(dtype),
        tuple(natural(extent, "an extent") for extent in shape),
        tuple(integer(stride, "a stride") for stride in listed(strides, "strides", len(shape))),
    )


def span_of(layout: Any) -> tuple[int, int]:
    return byte_span(layout.shape, layout.strides, layout.dtype.itemsize)


class ValueWriter:
    """Gathers a variant's arrays, and the payloads that it needs."""

    def __init__(self) -> None:
        self.arrays: list[dict[str, Any]] = []
        self.payloads: dict[str, bytes] = {}
        self._numbers: dict[int, tuple[int, object]] = {}

    def payload(self, data: bytes) -> str:
        self.payloads[name := payload_name(data)] = data
        return name

    def array(self, array: Any) -> int:
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays), array
            layout = layout_fields(array)
            low, high = span_of(array)
            # What lies between a view's elements is not the function's, and stays out of the file.
            data = np.zeros(high - low, np.uint8)
            if array.size:
                copy = np.ndarray(array.shape, array.dtype, data.data, -low, array.strides)
                copy[...] = download(array) if type(array) is DeviceArray else array
            payload = self.payload(data.tobytes()) if array.size else None
            self.arrays.append({"layout": layout, "payload": payload})
        return self._numbers[id(array)][0]

    def value(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind in (float, complex):
            parts = (value,) if kind is float else (value.real, value.imag)
            return [kind.__name__, struct.pack(f"<{len(parts)}d", *parts).hex()]
        if kind in TYPE_NAMES:
            return ["scalar", TYPE_NAMES[kind], value.tobytes().hex()]
        if kind is tuple:
            return ["tuple", *map(self.value, value)]
        if kind in (slice, range):
            return [kind.__name__, *map(self.value, (value.start, value.stop, value.step))]
        if kind is bytes:
            return ["bytes", value.hex()]
        if value is ...:
            return ["ellipsis"]
        if isinstance(value, np.dtype):
            return ["dtype", dtype_name(value)]
        if kind is type and value in TYPE_NAMES:
            return ["type", TYPE_NAMES[value]]
        if kind is type and issubclass(value, tuple) and hasattr(value, "_fields"):
            return ["named_tuple", value.__name__, *value._fields]
        if isinstance(value, np.ndarray | DeviceArray):
            return ["array", self.array(value)]
        raise ArtifactError(f"a value of type {kind.__name__} cannot be stored")


def read_array(stored: Any, payloads: Payloads) -> NDArray[Any]:
    """It is read-only, and stays where it lies."""
    layout, name = fields(stored, "an array", "layout payload")
    dtype, shape, strides = layout = read_layout(layout)
    low, high = span_of(layout)
    data = payload_in(payloads, name) if high else b""
    require(len(data) == high - low, "an array's payload has the wrong size")
    return np.ndarray(shape, dtype, data, -low, strides) if high else np.empty(shape, dtype)


def read_value(stored: Any, arrays: Sequence[NDArray[Any]]) -> Any:
    if stored is None or type(stored) in (bool, int, str):
        return stored
    match stored:
        case ["float", str(digits)]:
            return struct.unpack("<d", bytes.fromhex(digits))[0]
        case ["complex", str(digits)]:
            return complex(*struct.unpack("<2d", bytes.fromhex(digits)))
        case ["scalar", str(name), str(digits)] if name.startswith("numpy.") and name in TYPES:
            (scalar,) = np.frombuffer(bytes.fromhex(digits), TYPES[name])
            return scalar
        case ["tuple", *items]:
            return tuple(read_value(item, arrays) for item in items)
        case ["slice", _, _, _]:
            return slice(*(read_value(item, arrays) for item in stored[1:]))
        case ["range", int(start), int(stop), int(step)]:
            return range(start, stop, step)
        case ["bytes", str(digits)]:
            return bytes.fromhex(digits)
        case ["ellipsis"]:
            return ...
        case ["dtype", name]:
            return read_dtype(name)
        case ["type", name]:
            return TYPES[one_of(name, TYPES, "a type")]
        case ["named_tuple", str(name), *names]:
            return _named_tuple(name, *names)
        case ["array", number]:
            return arrays[natural(number, "an array's number", len(arrays))]
    raise Malformed(f"{stored!r:.60} is no value")


@cache
def _named_tuple(name: str, *names: str) -> type:
    """It has the fields of the original, whose class is not at hand."""
    return namedtuple(name, names, rename=True)
