"""The built-in ops that touch memory, as kernels. They work on the bits of elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from tunewright.backends.arrays import DeviceArray, address_of, download, empty
from tunewright.ir.dtypes import DType
from tunewright.language.intrinsics import atomic_add, atomic_cas, tiles
from tunewright.language.kernel import kernel
from tunewright.megakernel.built_ins import Operands
from tunewright.megakernel.gpu.steps import Binder, Work
from tunewright.megakernel.protocol import Opcode
from tunewright.runtime.execute import resolve
from tunewright.runtime.program import View

_unchecked = kernel(mode="unchecked")
_COPY_TILE = 4096


@_unchecked
def store(cell: Any, found: Any, value: Any, expected: Any) -> None:
    cell[0] = value


@_unchecked
def load(cell: Any, found: Any, value: Any, expected: Any) -> None:
    found[0] = cell[0]


@_unchecked
def add(cell: Any, found: Any, value: Any, expected: Any) -> None:
    found[0] = atomic_add(cell, 0, value)


@_unchecked
def cas(cell: Any, found: Any, value: Any, expected: Any) -> None:
    found[0] = atomic_cas(cell, 0, expected, value)


@_unchecked
def copy(target: Any, source: Any) -> None:
    for i in tiles(target.shape[0], size=_COPY_TILE):
        target[i] = source[i]


_ON_ELEMENTS = {Opcode.STORE: store, Opcode.LOAD: load, Opcode.ATOMIC_ADD: add, Opcode.CAS: cas}


def sample_calls() -> list[tuple[Any, tuple[Any, ...]]]:
    """Each of the kernels, with arguments of 32 bits."""
    on_element = np.zeros(1, np.int32), np.zeros(1, np.int32), np.int32(0), np.int32(0)
    both = np.zeros(_COPY_TILE, np.uint32), np.zeros(_COPY_TILE, np.uint32)
    return [*((op, on_element) for op in _ON_ELEMENTS.values()), (copy, both)]


def built_in_work(binder: Binder, opcode: Opcode, operands: Operands) -> Work:
    array = operands.array
    if array is None:
        return Work()
    if opcode == Opcode.COPY:
        size, both = array.size * array.dtype.itemsize, (array, operands.source)
        in_words = not any(number % 4 for number in (size, *map(address_of, both)))
        unit = np.dtype(np.uint32 if in_words else np.uint8)
        return binder.work_for(copy, [_run(each, unit, 0, size) for each in both], {})
    bits = np.dtype(f"i{array.dtype.itemsize}")
    cell, found = (
        _run(array, bits, operands.offset, bits.itemsize),
        empty(binder.memory, bits, (1,)),
    )
    arguments = cell, found, bits.type(operands.value), bits.type(operands.expected)
    work = binder.work_for(_ON_ELEMENTS[opcode], arguments, {})
    if opcode == Opcode.STORE:
        return work
    dtype = array.dtype
    return work._replace(value=lambda: download(found).view(dtype)[0])


def _run(array: np.ndarray | DeviceArray, dtype: DType, offset: int, size: int) -> Any:
    """So many bytes of the array's memory, in a row."""
    return resolve(View(0, dtype, offset, (size // dtype.itemsize,), (dtype.itemsize,)), [array])
