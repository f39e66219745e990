"""What a kernel's expressions evaluate to. Anything else is a compile-time Python value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tunewright.ir.dtypes import DTYPES, FLOAT32, DType, is_half
from tunewright.ir.nodes import Array, Axis, Span, Value
from tunewright.language.frontend.errors import Mistake, NeedsConstant

Dims = tuple[Axis | None, ...]
"""A tile's dimensions in the user's order. None is a dimension of length one."""


@dataclass(eq=False)
class Tile:
    """A run-time number or tile. The value may lack axes along which it does not vary."""

    value: Value
    dims: Dims = ()
    weak: bool = False
    wide: bool = False
    """A weak integer from a loop variable, an extent or `int`. No narrower integer cuts it."""
    slice_of: str = ""
    """The array of which NumPy would have made it a view."""

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def axes(self) -> list[Axis]:
        return [axis for axis in self.dims if axis]


@dataclass(eq=False, kw_only=True)
class TileIndex(Tile):
    """The variable of a tile loop, perhaps with an offset."""

    span: Span
    begin: Value


@dataclass(frozen=True)
class ArrayView:
    """An array in memory, whose leading dimensions may have been picked by scalars."""

    array: Array
    picked: tuple[Value, ...] = ()
    alias: str = field(default="", compare=False)
    """The parameter that it came by, if the array is also passed under an earlier one."""

    @property
    def shape(self) -> tuple[Value, ...]:
        return self.array.shape[len(self.picked) :]


class Wide(int):
    """An extent that is compiled in, or what is computed from it. See `Tile.wide`."""


class Step(Wide):
    """The variable of an unrolled `range`, or what is computed from it.

    As an index it never counts from the end, just as if the loop had not been unrolled.
    """


@dataclass(frozen=True)
class Range:
    start: Any
    stop: Any
    step: Any


@dataclass(frozen=True)
class Space:
    """What `tw.tiles` or `tw.grid` loops over."""

    begins: tuple[Value, ...]
    ends: tuple[Value, ...]
    sizes: tuple[int | None, ...]
    of_points: bool
    gives_tuples: bool


@dataclass(frozen=True)
class Method:
    name: str
    owner: Any


@dataclass(frozen=True)
class Unusable:
    """A variable without one well-defined value. That is a mistake only if it is read."""

    mistake: Mistake


def is_number(value: Any) -> bool:
    if isinstance(value, np.generic):
        return value.dtype in DTYPES or is_half(value.dtype)
    return isinstance(value, int | float)


def is_numeric(value: Any) -> bool:
    return isinstance(value, Tile) or is_number(value)


def is_static(value: Any) -> bool:
    """Whether it is wholly known at compile time."""
    if isinstance(value, slice):
        value = (value.start, value.stop, value.step)
    if isinstance(value, tuple | list):
        return all(map(is_static, value))
    return not isinstance(value, Tile | ArrayView | Range | Space | Method)


def plain(value: Any) -> Any:
    """NumPy takes only `int` itself for a weak number."""
    return int(value) if isinstance(value, Wide) else value


def derived(result: Any, operands: Sequence[Any]) -> Any:
    """A compile-time result, which is wide if it is an integer and an operand is wide."""
    is_wide = type(result) is int and any(isinstance(each, Wide) for each in operands)
    return Wide(result) if is_wide else result


def rebuilt(like: tuple[Any, ...] | list[Any], items: Any) -> Any:
    """A sequence of the same type. Named tuples keep their names."""
    return getattr(like, "_make", type(like))(items)


def working_dtype(dtype: DType) -> DType:
    return FLOAT32 if is_half(dtype) else dtype


def as_dtype(given: Any) -> DType:
    dtype: DType | None = np.dtype(given) if is_static(given) else None
    if dtype is None or not (dtype in DTYPES or is_half(dtype)):
        raise Mistake(
            f"kernels have no dtype {describe(given) if dtype is None else dtype}",
            "use bool, an integer type, float16, bfloat16, float32 or float64",
        )
    return dtype


def static_integer(value: Any, role: str) -> int:
    if isinstance(value, int | np.integer):
        return int(value)
    kind = Mistake if is_static(value) else NeedsConstant
    raise kind(
        f"{role} must be a compile-time integer, not {describe(value)}",
        "use a literal, a global or a parameter annotated tw.Const",
    )


def show_dims(dims: Dims) -> str:
    names = ["1" if axis is None else axis.name for axis in dims]
    return f"({', '.join(names)}{',' * (len(names) == 1)})"


def describe(value: Any) -> str:
    match value:
        case TileIndex():
            return f"the tile index {value.span.axis.name}"
        case Tile(dims=()):
            return f"a run-time {value.dtype}"
        case Tile():
            return f"a tile of {value.dtype} with shape {show_dims(value.dims)}"
        case ArrayView():
            return f"the array {value.array.name}"
        case tuple() | list():
            return f"a {type(value).__name__} of {len(value)}"
        case None | bool() | int() | float() | str() | np.generic():
            return repr(value)
    name = getattr(value, "__name__", None)
    return f"`{name}`" if isinstance(name, str) else f"a {type(value).__name__}"
