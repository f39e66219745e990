"""What the front end is told about a call, and what it gives back."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray

from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Definition
from tunewright.support.watch import Watch


class ArrayType(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    """This call's."""
    static: tuple[bool, ...]
    """Which extents to compile in."""
    strides: tuple[int | None, ...]
    """In elements, where they are to be compiled in."""
    hint: int
    """The size in bytes that cost models plan for."""
    same_as: str | None = None
    """An earlier parameter that is the very same array. This one then has no IR parameter."""


class ScalarType(NamedTuple):
    dtype: DType
    weak: bool
    """It is a Python number, which takes the dtype of what it meets."""
    sample: Any
    """This call's value, from which loop lengths are estimated."""


class Constant(NamedTuple):
    """An argument that is compiled in, and has no IR parameter."""

    value: Any


Argument = ArrayType | ScalarType | Constant


class Translation(NamedTuple):
    definition: Definition
    watches: tuple[Watch, ...]
    captured: tuple[NDArray[Any], ...]
    """Global and closure arrays: the IR's parameters after the function's own."""
    written: frozenset[str]
    """The names of the IR's array parameters that are stored to."""
    choices: tuple[tuple[object, ...], ...]
    """The options of each `tw.choice` that was met, in order."""
    sizing_scalars: frozenset[str]
    """The scalar parameters that the range of a parallel loop depends on."""
