"""What a schedule is made of: the steps that a team of invocations takes, one after another."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Axis, Fail, Loop, Print, Store, Value


@dataclass(eq=False)
class Buffer:
    """Memory for one tile, or for a scalar that the team must agree on. In C order."""

    dtype: DType
    axes: tuple[Axis, ...]

    @property
    def is_bounded(self) -> bool:
        return all(axis.limit is not None for axis in self.axes)

    @property
    def expected_size(self) -> int:
        return max(math.prod(axis.limit or axis.hint for axis in self.axes), 1)


class Spread(NamedTuple):
    """How a team shares out the elements of a tile."""

    lanes: dict[Axis, int]
    """The invocations along each axis, a power of two. Neighbours lie along the last."""
    unrolled: tuple[Axis, ...] = ()
    """Each invocation takes all of these, side by side in its registers."""

    @property
    def size(self) -> int:
        return math.prod(self.lanes.values())

    def stride(self, axis: Axis) -> int:
        """The distance in the team between invocations that are neighbours along an axis."""
        counts = list(self.lanes.values())
        return math.prod(counts[list(self.lanes).index(axis) + 1 :])


class Product(NamedTuple):
    """A dot whose invocations each accumulate a block of the result in registers."""

    dot: Value
    rows: Axis
    columns: Axis
    depth: Axis
    lanes: tuple[int, int]
    registers: tuple[int, int]
    slab: int
    """The steps along `depth` for which both operands are in workgroup memory at once."""

    @property
    def block(self) -> tuple[int, int]:
        """The rows and columns that the team covers at once."""
        return self.lanes[0] * self.registers[0], self.lanes[1] * self.registers[1]

    @property
    def pitches(self) -> tuple[int, int]:
        """Odd, so that invocations along the depth write to different banks."""
        return self.block[0] | 1, self.block[1] | 1

    @property
    def staged_size(self) -> int:
        return self.slab * sum(self.pitches)


class Fill(NamedTuple):
    buffer: Buffer
    value: Value


@dataclass(eq=False)
class Nest:
    """One pass over a tile's elements, which computes each output where it writes it."""

    outputs: list[Store | Fill]
    spread: Spread
    defines: Value | None = None
    """The value whose home it fills."""
    product: Product | None = None
    """If set, the nest is this product's epilogue, and takes its layout in place of `spread`."""

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (*self.spread.lanes, *self.spread.unrolled)

    @property
    def roots(self) -> list[Value]:
        return [
            value
            for output in self.outputs
            for value in (output.operands if isinstance(output, Store) else [output.value])
        ]


@dataclass(eq=False)
class Fold:
    """Fills the home of a reduction or a scan. Invocations along its axes combine their shares."""

    value: Value
    spread: Spread

    @property
    def along(self) -> tuple[Axis, ...]:
        return (self.value.attribute[1],) if self.value.op == "scan" else self.value.over

    @property
    def sharers(self) -> int:
        """The invocations that work on one result."""
        return math.prod(self.spread.lanes.get(axis, 1) for axis in self.along)


@dataclass(eq=False)
class LoopStep:
    loop: Loop
    body: list[Step]


Step: TypeAlias = Value | Nest | Fold | LoopStep | Fail | Print
"""A value that is a step is a scalar, which each invocation computes for itself."""


@dataclass(eq=False)
class Schedule:
    team: int
    """The invocations that run the steps together: a workgroup, or one alone."""
    steps: list[Step] = field(default_factory=list)
    homes: dict[Value, Buffer] = field(default_factory=dict)
    """Every other tile is computed where it is used."""

    @property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(self.homes.values()))


def all_steps(steps: list[Step]) -> list[Step]:
    """Nested ones too."""
    nested = ([s, *all_steps(s.body)] if isinstance(s, LoopStep) else [s] for s in steps)
    return [step for each in nested for step in each]
