"""A call made ready for one signature: what to check, allocate and launch, and what to return.

Everything is addressed by slot in one list of values: the call's flat arguments, then the captured
arrays, then the derived numbers, then the allocations.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tunewright.backends.protocol import LoadedKernel
from tunewright.ir.dtypes import DType
from tunewright.runtime.signature import Guard
from tunewright.support.watch import Watch


class Allocation(NamedTuple):
    """A fresh dense array. Its strides, in bytes, may order the dimensions in any way."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class View(NamedTuple):
    """Elements of the array in a slot. The offset from its first element and strides are bytes."""

    slot: int
    dtype: DType
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Number(NamedTuple):
    """The Python or NumPy number in a slot, converted to the dtype."""

    slot: int
    dtype: DType


class Launch(NamedTuple):
    kernel: LoadedKernel
    arguments: tuple[View | Number | Any, ...]
    """One for each parameter. Anything but a view or a number is a fixed NumPy scalar."""
    threads: int
    estimated_ns: float


@dataclass(frozen=True)
class Program:
    guards: tuple[Guard, ...]
    watches: tuple[Watch, ...]
    captured: tuple[NDArray[Any], ...]
    derive: Callable[..., tuple[Any, ...] | None] | None
    """Gives the derived numbers from the flat arguments, or None if the program does not apply."""
    derived_count: int
    allocations: tuple[Allocation, ...]
    launches: tuple[Launch, ...]
    results: tuple[int, ...]
    """The slots of the allocations that outlive the call."""
    finish: Callable[..., Any] | None
    """Makes the return value from the flat arguments followed by the results.

    Without it the call returns None, its one result, or a tuple of its several results.
    """
    written: tuple[int, ...] = ()
    """The slots of arguments that are changed. They must be writable and overlap no other array."""
