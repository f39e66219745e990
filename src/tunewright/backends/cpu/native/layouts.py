"""Checks that this Python and NumPy lay their objects out as the native call assumes."""

from __future__ import annotations

import ctypes
import sys
from types import CellType
from typing import Any

import numpy as np

from tunewright.backends.cpu.native.routines.objects import Array, Boxed, List
from tunewright.backends.cpu.native.subset import WORD, size_of
from tunewright.ir.dtypes import DTYPES

_C_INT = 2**32 - 1


def layouts_hold() -> bool:
    """An address found in an object is followed only after the words around it have matched."""
    if sys.implementation.name != "cpython" or sys.byteorder != "little":
        return False
    return _boxes_hold() and _sequences_hold() and _arrays_hold()


def _words(address: int, count: int) -> list[int]:
    return list((ctypes.c_int64 * count).from_address(address))


def _read(layout: Any, sample: object) -> Any:
    """None unless the object is large enough, and has its type where the layout says."""
    if type(sample).__basicsize__ < size_of(layout):
        return None
    record = layout(*_words(id(sample), len(layout._fields)))
    return record if record.type == id(type(sample)) else None


def _boxes_hold() -> bool:
    samples = [(scalar, scalar.tobytes()) for scalar in (dtype.type(101) for dtype in DTYPES)]
    samples.append((1.1, np.float64(1.1).tobytes()))
    samples.append((CellType(samples), id(samples).to_bytes(WORD, "little")))
    return all(
        (box := _read(Boxed, sample))
        and box.content.to_bytes(WORD, "little", signed=True).startswith(content)
        for sample, content in samples
    )


def _sequences_hold() -> bool:
    items = [object(), object(), object()]
    fixed, addresses = tuple(items), list(map(id, items))
    head = _read(List, items)
    return bool(
        head
        and head.length == len(items)
        and _words(id(fixed), 3)[1:] == [id(tuple), len(items)]
        and _words(id(fixed) + tuple.__basicsize__, len(items)) == addresses
        and _words(head.items, len(items)) == addresses
    )


def _arrays_hold() -> bool:
    sample = np.zeros((4, 5, 6), np.float32)[1:, ::-2]
    head = _read(Array, sample)
    return bool(
        head
        and (head.data, head.dimensions & _C_INT) == (sample.ctypes.data, sample.ndim)
        and (head.base, head.dtype) == (id(sample.base), id(sample.dtype))
        and head.flags & _C_INT == sample.flags.num
        and _words(head.shape, sample.ndim) == list(sample.shape)
        and _words(head.strides, sample.ndim) == list(sample.strides)
    )
