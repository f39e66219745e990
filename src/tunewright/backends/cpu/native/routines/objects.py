"""The layouts of Python's and NumPy's objects. `layouts_hold` checks each before any is used."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.native.subset import WORD, Word, c, layout, stack

# What a check gives. After FAILED, a Python exception is set.
FAILED, NO, YES = -1, 0, 1


@layout
class Boxed(NamedTuple):
    """A float, a NumPy scalar or a closure cell."""

    references: int
    type: int
    content: int


@layout
class List(NamedTuple):
    """A tuple has its length in the same place, and its items at `c.tuple_items`."""

    references: int
    type: int
    length: int
    items: int


@layout
class Array(NamedTuple):
    references: int
    type: int
    data: int
    dimensions: int
    """A C `int`."""
    shape: int
    strides: int
    base: int
    dtype: int
    flags: int


def items_of(sequence: Word) -> Word:
    return sequence + c.tuple_items


def call_with(function: Word, argument: Word) -> Word:
    arguments = stack(WORD)
    arguments[0] = argument
    return c.PyObject_Vectorcall(function, arguments, 1, 0)
