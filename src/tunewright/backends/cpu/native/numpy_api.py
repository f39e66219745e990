"""The addresses in NumPy's table of C functions, whose positions are fixed within one ABI."""

from __future__ import annotations

import ctypes
from functools import cache

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from tunewright.backends.cpu.native.loader import MissingSymbolError

_ABI_VERSION = 0x02000000
_POSITIONS = {"ndarray": 2, "PyArray_NewFromDescr": 94, "PyDataMem_SetHandler": 304}


@cache
def numpy_api() -> dict[str, int]:
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.py_object, ctypes.c_char_p)
    table = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(
        _multiarray_umath._ARRAY_API, None
    )
    version = ctypes.PYFUNCTYPE(ctypes.c_uint)(table[0])()
    if version != _ABI_VERSION or table[_POSITIONS["ndarray"]] != id(np.ndarray):
        raise MissingSymbolError("NumPy 2's C interface")
    return {name: table[position] for name, position in _POSITIONS.items()}
