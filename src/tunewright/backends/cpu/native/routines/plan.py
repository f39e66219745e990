"""A program as native code reads it. A table is a count followed by that many records.

Python objects appear as their addresses, and are kept alive by the entry that owns the plan.
"""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.native.subset import WORD, layout

INTEGER, BOOLEAN, SINGLE, DOUBLE = range(4)

# A launch's words are offsets from bases. Each slot has a base, and these come before the slots'.
ZERO, ARENA, FAULT = -1, -2, -3
SPECIAL_BASES = 3
FAULT_BYTES = 16 * WORD
FLAG_WORD = 15
"""Of a fault record: the address of the flag that Ctrl-C sets, or 0."""
INTERRUPTED = -4
"""The status of a kernel that has found the flag set."""


@layout
class Head(NamedTuple):
    """The part of an entry that changes."""

    calls_left: int
    """Negative for no limit."""
    plan: int
    """0 until the entry is first tried natively."""


@layout
class Plan(NamedTuple):
    arity: int
    slot_count: int
    """Each conversion adds a slot to the program's."""
    captured: int
    types: int
    arrays: int
    values: int
    interpret: int
    """If not 0, the Python function that does everything after the guards."""
    item_watches: int = 0
    cell_watches: int = 0
    context_watches: int = 0
    call_watches: int = 0
    written: int = 0
    extents: int = 0
    derive: int = 0
    derived_count: int = 0
    conversions: int = 0
    outputs: int = 0
    arena_bytes: int = 0
    steps: int = 0
    most_words: int = 0
    releases_gil: int = 0
    results: int = 0
    finish: int = 0


@layout
class Slot(NamedTuple):
    slot: int


@layout
class Expectation(NamedTuple):
    """A slot's type, its value, or the captured array that fills it."""

    slot: int
    expected: int


@layout
class Shaped(NamedTuple):
    """The array that a slot must hold, or that is made for it."""

    slot: int
    element: int
    rank: int
    geometry: int
    """The address of the shape, which the strides follow."""
    pooled: int = 0


@layout
class Extent(NamedTuple):
    """The bytes that an array spans, from its first element."""

    slot: int
    low: int
    high: int
    original: int
    """Slots that agree in this must hold the very same view."""


@layout
class Watched(NamedTuple):
    holder: int
    """A dict, a cell, a context variable or a function."""
    expected: int = 0
    """For a context variable, a list that starts with a value that is known to pass."""
    key: int = 0
    """For a context variable, the function that judges any other value."""


@layout
class Conversion(NamedTuple):
    slot: int
    form: int
    target: int
    least: int
    most: int
    mask: int
    in_python: int
    """Gives the bits or None, for the rare cases."""
    least_word: int
    most_word: int
    """The plan applies only if the result lies between these two."""


@layout
class ScalarType(NamedTuple):
    scalar_type: int
    form: int
    unused_bits: int
    signed: int


@layout
class Step(NamedTuple):
    entry: int
    words: int
    raise_failure: int


@layout
class Offset(NamedTuple):
    slot: int
    offset: int
