"""A routine is one phase of a kernel, with the way that its arguments travel in a slot."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tunewright.backends.arrays import address_of
from tunewright.backends.gpu.phases import Phase
from tunewright.ir.analysis import power_at_least, written_arrays
from tunewright.ir.dtypes import INT64
from tunewright.ir.nodes import Array, Value, walk

MODEST = 2**30 - 1
"""The sum of two such numbers still fits 32 bits."""
ROUND = 16
"""Loads are vectorised only if addresses, strides and extents are known multiples of this."""


class Argument(NamedTuple):
    """An array's place in the heap or its stride along a dimension, or a scalar."""

    parameter: int
    dimension: int | None = None

    def number(self, arguments: Sequence[Any]) -> int:
        """A scalar's bits, or an address or a stride in elements."""
        given = arguments[self.parameter]
        if isinstance(given, np.generic):
            return int.from_bytes(given.tobytes(), "little", signed=True)
        size = address_of(given) if self.dimension is None else given.strides[self.dimension]
        return int(size // given.dtype.itemsize)


class Source:
    """A phase, and what its routines have in common. A `narrow` device counts in 32 bits."""

    def __init__(self, phase: Phase, threads: int, narrow: bool) -> None:
        self.phase, self.threads, self.narrow = phase, threads, narrow
        self.by_points = phase.loop is not None and phase.loop.kind == "points"
        self.parameters = phase.definition.parameters
        values = (each for each in walk(phase.definition.body) if isinstance(each, Value))
        axes = (axis for value in values for axis in value.axes)
        self.open_lengths = {a.length: a.hint for a in axes if a.limit is None and a.static is None}
        """Each with its hint."""
        written = written_arrays(phase.definition.body)
        self.writes = [each in written for each in self.parameters if isinstance(each, Array)]
        """For each array. They come before the scalars."""
        self.extents = {
            parameter
            for parameter, origin in zip(self.parameters, phase.origins, strict=True)
            if isinstance(origin, Value) and origin.op == "extent"
        }

    @cached_property
    def cells(self) -> list[Argument]:
        """After these come the counts of tiles along each span."""
        found = []
        for position, parameter in enumerate(self.parameters):
            strides = parameter.strides if isinstance(parameter, Array) else ()
            found.append(Argument(position))
            found += [Argument(position, n) for n, stride in enumerate(strides) if stride is None]
        return found

    @cached_property
    def places(self) -> list[int]:
        """The number of the cell that holds each array's place."""
        return [self.cells.index(Argument(position)) for position in range(len(self.writes))]

    @property
    def cell_count(self) -> int:
        return len(self.cells) + len(self.phase.loop.spans if self.phase.loop else ())

    def unit(self, cell: Argument) -> int:
        """What the cell is a multiple of, in a routine that is round."""
        parameter = self.parameters[cell.parameter]
        if isinstance(parameter, Array):
            return ROUND // (parameter.dtype.itemsize if cell.dimension is None else 1)
        return ROUND if parameter in self.extents else 1

    def routine_for(self, arguments: Sequence[Any]) -> Routine:
        given = dict(zip(self.parameters, arguments, strict=True))
        limits = tuple(
            (length, power_at_least(max(int(given[length]), hint, 2)))
            for length, hint in self.open_lengths.items()
            if length in given
        )
        extents = [n for each in arguments for n in each.shape]
        extents += [int(given[each]) for each in self.extents]
        has_slices = len(limits) < len(self.open_lengths)
        longest = power_at_least(max([2, *extents])) if has_slices else 1
        if not self.narrow:
            is_round = not any(cell.number(arguments) % self.unit(cell) for cell in self.cells)
            return Routine(self, limits, longest, frozenset(), is_round)
        modest = frozenset(
            parameter
            for parameter, value in given.items()
            if isinstance(parameter, Value) and value.dtype == INT64 and abs(int(value)) <= MODEST
        )
        return Routine(self, limits, longest, modest, False)


class Routine(NamedTuple):
    source: Source
    limits: tuple[tuple[Value, int], ...]
    """A bound for each length that is a scalar, since a ring cannot size scratch for each task."""
    longest: int
    """A bound for the lengths of slices, which only the device knows."""
    modest: frozenset[Value]
    """The int64 scalars that are no larger than `MODEST`."""
    is_round: bool

    def unit(self, cell: Argument) -> int:
        return self.source.unit(cell) if self.is_round else 1
