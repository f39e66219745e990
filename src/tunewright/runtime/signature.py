"""What a call's arguments must be like for a program to apply."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.ir.dtypes import DType


class ArrayGuard(NamedTuple):
    """Exactly an `ndarray`, of this layout."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class NumberGuard(NamedTuple):
    """Exactly this type, `int`, `float` or a NumPy scalar type, of any value.

    An `int` must also fit every integer dtype that a launch converts it to.
    """

    type: type


class ValueGuard(NamedTuple):
    """This very object, or one of the same type that equals it (floats: bit for bit)."""

    value: object


Guard = ArrayGuard | NumberGuard | ValueGuard
