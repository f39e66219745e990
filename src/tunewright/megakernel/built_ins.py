"""Checks the arguments of the built-in ops."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tunewright.megakernel.protocol import Opcode
from tunewright.runtime.execute import is_writable
from tunewright.runtime.overlap import spans_meet
from tunewright.runtime.signature import ARRAY_TYPES

_PARAMETERS: dict[int, tuple[str, ...]] = {
    Opcode.NOOP: (),
    Opcode.STORE: ("array", "index", "value"),
    Opcode.LOAD: ("array", "index"),
    Opcode.ATOMIC_ADD: ("array", "index", "value"),
    Opcode.CAS: ("array", "index", "expected", "value"),
    Opcode.COPY: ("target", "source"),
    Opcode.FENCE: (),
    Opcode.SHUTDOWN: (),
}
_NAMES = {int(opcode): Opcode(opcode).name.lower() for opcode in _PARAMETERS}
BUILT_INS = {name: opcode for opcode, name in _NAMES.items()}
GIVE_ELEMENTS = (Opcode.LOAD, Opcode.ATOMIC_ADD, Opcode.CAS)


class Operands(NamedTuple):
    """Arrays are NumPy's, or on a device. Values are their bits, as signed integers."""

    array: Any = None
    offset: int = 0
    """The bytes from the array's first element to the one that is meant."""
    value: int = 0
    expected: int = 0
    source: Any = None
    """For a copy. Both arrays are dense and laid out alike."""
    given: tuple[Any, ...] = ()
    """The arguments as they were submitted."""


NO_OPERANDS = Operands()


def rows_of(opcode: int, rows: Iterable[Sequence[Any]]) -> list[tuple[Operands]]:
    """A batch's rows, all checked before any is submitted."""
    rows = list(rows)
    if not _PARAMETERS[opcode] and not any(map(len, rows)):
        return [(NO_OPERANDS,)] * len(rows)
    return [(operands_of(opcode, tuple(row), {}),) for row in rows]


def operands_of(opcode: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Operands:
    name, parameters = _NAMES[opcode], _PARAMETERS[opcode]
    if kwargs or len(args) != len(parameters):
        wanted = f"({', '.join(parameters)}) by position" if parameters else "no arguments"
        raise TypeError(f"{name} takes {wanted}")
    if not args:
        return NO_OPERANDS
    array = _array(name, args[0])
    if opcode != Opcode.LOAD and not is_writable(array):
        raise ValueError(f"{name} cannot write to a read-only array")
    if opcode == Opcode.COPY:
        return _copy(array, _array(name, args[1]))._replace(given=args)
    kinds = "iu" if opcode == Opcode.ATOMIC_ADD else "iuf"
    if (
        array.dtype.kind not in kinds
        or array.dtype.itemsize not in (4, 8)
        or not array.dtype.isnative
    ):
        numbers = "integers or floats" if "f" in kinds else "integers"
        raise TypeError(f"{name} works on {numbers} of 32 or 64 bits, not on {array.dtype}")
    offset = _offset(array, args[1])
    if isinstance(array, np.ndarray) and not array.flags.aligned:
        raise ValueError(f"{name} needs an aligned array")
    value, expected, *_ = *(_bits(each, array.dtype) for each in reversed(args[2:])), 0, 0
    return Operands(array, offset, value, expected, None, args)


def element_of(bits: int, dtype: np.dtype[Any]) -> Any:
    return np.frombuffer(int(bits).to_bytes(8, "little", signed=True), dtype)[0]


def _array(name: str, array: Any) -> Any:
    if not isinstance(array, ARRAY_TYPES):
        raise TypeError(f"{name} works on an array, not on {type(array).__name__}")
    return array


def _offset(array: Any, index: Any) -> int:
    indices = index if isinstance(index, tuple) else (index,)
    if len(indices) != len(array.shape):
        raise IndexError(f"{index!r} is not one element of an array of shape {array.shape}")
    offset = 0
    for given, size, stride in zip(indices, array.shape, array.strides, strict=True):
        if not -size <= (position := operator.index(given)) < size:
            raise IndexError(f"index {position} is out of bounds for an axis of size {size}")
        offset += position % size * stride
    return offset


def _bits(value: Any, dtype: np.dtype[Any]) -> int:
    if dtype.kind == "f" and not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"an element of {dtype} cannot be set to a {type(value).__name__}")
    scalar = dtype.type(value if dtype.kind == "f" else operator.index(value))
    return int.from_bytes(scalar.tobytes(), "little", signed=True)


def _copy(target: Any, source: Any) -> Operands:
    if (target.dtype, target.shape) != (source.dtype, source.shape):
        given = f"{source.dtype}{list(source.shape)} to {target.dtype}{list(target.shape)}"
        raise ValueError(f"copy needs one dtype and shape, but was given {given}")
    if target.dtype.hasobject:
        raise TypeError("copy cannot copy Python objects")
    if not any(_is_dense(target, step) and _is_dense(source, step) for step in (1, -1)):
        raise ValueError("copy needs contiguous arrays, both in C order or both in Fortran order")
    if spans_meet(target, source):
        raise ValueError("copy cannot take arrays that overlap")
    return Operands(target, source=source)


def _is_dense(array: Any, step: int) -> bool:
    expected = array.dtype.itemsize
    for size, stride in zip(array.shape[::step], array.strides[::step], strict=True):
        if size != 1 and stride != expected:
            return 0 in array.shape
        expected *= size
    return True
