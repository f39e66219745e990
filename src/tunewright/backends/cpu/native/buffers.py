"""Large arrays whose memory is 64-byte aligned, and returns to a bounded cache when they die."""

from __future__ import annotations

import ctypes
import struct
from array import array
from collections.abc import Callable
from ctypes import PYFUNCTYPE, c_char_p, c_int64, c_void_p, py_object
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tunewright.backends.cpu.native.loader import (
    MissingSymbolError,
    Routine,
    keep_forever,
    load_routines,
    once,
)
from tunewright.backends.cpu.native.numpy_api import numpy_api
from tunewright.backends.cpu.native.routines import blocks
from tunewright.ir.dtypes import DType
from tunewright.support import system

_MOST_CACHED = 512 << 20
_CAPSULE_NAME = keep_forever(b"mem_handler")
_ALLOCATOR: list[Routine] = [
    blocks.allocate,
    blocks.allocate_zeroed,
    blocks.reallocate,
    blocks.give_back,
]
BUFFER_EXPORTS = [*_ALLOCATOR, blocks.new_array]


class Buffers(NamedTuple):
    handler: object
    """NumPy's capsule for the allocator."""
    addresses: dict[str, int]
    new_array: Callable[..., NDArray[Any]]

    def empty(self, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]) -> NDArray[Any]:
        layout = array("q", shape + strides)
        return self.new_array(self.handler, dtype, len(shape), layout.buffer_info()[0])


@once
def buffers() -> Buffers | None:
    """None on a system that lacks what they need."""
    if (memory := system.physical_memory()) is None:
        return None
    supplied = {
        "shelf_limit": min(_MOST_CACHED, memory // 16),
        "huge_page_advice": system.huge_page_advice(),
    }
    try:
        found = load_routines(BUFFER_EXPORTS, supplied | numpy_api(), quick=True)
    except MissingSymbolError:
        return None
    # A PyDataMem_Handler: its name, its version, a context and the four functions.
    fields = struct.pack("127sB5q", b"tunewright", 1, 0, *(found[name] for name in _ALLOCATOR))
    new_capsule = PYFUNCTYPE(py_object, c_char_p, c_char_p, c_void_p)
    handler = new_capsule(("PyCapsule_New", ctypes.pythonapi))(
        keep_forever(fields), _CAPSULE_NAME, None
    )
    new_array = PYFUNCTYPE(py_object, py_object, py_object, c_int64, c_void_p)
    addresses = {function.__name__: address for function, address in found.items()}
    return Buffers(keep_forever(handler), addresses, new_array(found[blocks.new_array]))
