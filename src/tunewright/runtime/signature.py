"""What a call's arguments must be like for a program to apply."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tunewright.backends.arrays import DeviceArray
from tunewright.ir.dtypes import DType

if TYPE_CHECKING:
    from tunewright.backends.protocol import Memory


class ArrayGuard(NamedTuple):
    """Exactly an `ndarray`, of this layout."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def admits(self, value: Any) -> bool:
        return type(value) is np.ndarray and (value.dtype, value.shape, value.strides) == self


class DeviceGuard(NamedTuple):
    """An array of this layout in this device's memory."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    memory: Memory

    def admits(self, value: Any) -> bool:
        if type(value) is not DeviceArray or value.memory is not self.memory:
            return False
        return (value.dtype, value.shape, value.strides) == self[:3]


class NumberGuard(NamedTuple):
    """Exactly this type, `int`, `float` or a NumPy scalar type, of any value.

    An `int` must also fit every integer dtype that a launch converts it to.
    """

    type: type

    def admits(self, value: object) -> bool:
        return type(value) is self.type


class ValueGuard(NamedTuple):
    """This very object, or one of the same type that equals it (floats: bit for bit)."""

    value: object

    def admits(self, value: object) -> bool:
        return same_value(value, self.value)


Guard = ArrayGuard | DeviceGuard | NumberGuard | ValueGuard

ARRAY_TYPES = (np.ndarray, DeviceArray)
"""Exactly these are the arrays that programs take."""


def guard_for(value: object) -> Guard:
    """The guard that keeps an array's layout, a number's type, or any other value whole."""
    if type(value) is np.ndarray:
        return ArrayGuard(value.dtype, value.shape, value.strides)
    if type(value) is DeviceArray:
        return DeviceGuard(value.dtype, value.shape, value.strides, value.memory)
    if type(value) in (int, float) or isinstance(value, np.number | np.bool_):
        return NumberGuard(type(value))
    return ValueGuard(value)


def admitted_type(guard: Guard) -> type:
    if isinstance(guard, ArrayGuard):
        return np.ndarray
    if isinstance(guard, DeviceGuard):
        return DeviceArray
    return guard.type if isinstance(guard, NumberGuard) else type(guard.value)


def unmapped(leaves: Sequence[Any]) -> Sequence[Any]:
    """With maps of files as plain arrays. joblib hands large arrays to its workers as such."""
    if np.memmap not in map(type, leaves):
        return leaves
    plain = {id(leaf): np.asarray(leaf) for leaf in leaves if type(leaf) is np.memmap}
    return [plain.get(id(leaf), leaf) for leaf in leaves]


def describe(values: Iterable[object]) -> str:
    return ", ".join(
        f"{value.dtype}[{','.join(map(str, value.shape))}]"
        if isinstance(value, ARRAY_TYPES)
        else type(value).__name__
        for value in values
    )


def same_value(value: Any, expected: Any) -> bool:
    """Equality that tells `0.0` from `-0.0` and `1` from `True`, also inside tuples."""
    if value is expected:
        return True
    if type(value) is not type(expected):
        return False
    if isinstance(value, np.generic):
        return bool(value.dtype == expected.dtype) and value.tobytes() == expected.tobytes()
    if isinstance(value, float | complex):
        parts = (value.real, value.imag, expected.real, expected.imag)
        return struct.pack("2d", *parts[:2]) == struct.pack("2d", *parts[2:])
    if isinstance(value, tuple | list):
        return len(value) == len(expected) and all(map(same_value, value, expected))
    try:
        return (value == expected) is True
    except Exception:  # Things that cannot be compared are different.
        return False
