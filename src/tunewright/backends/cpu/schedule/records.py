"""The parts of a schedule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tunewright.ir.analysis import ancestors
from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Axis, Definition, Loop, Span, Store, Value

SHORT = 4


def is_short(axis: Axis) -> bool:
    """Such an axis is unrolled whole, so what its steps have in common is computed once."""
    return axis.static is not None and axis.static <= SHORT


@dataclass(eq=False)
class Buffer:
    """Scratch memory for one tile. The last axis is contiguous, and padded to whole vectors."""

    dtype: DType
    axes: tuple[Axis, ...]
    panel: int = 0
    """If set, the last axis is cut into panels of this width, each of which lies together."""
    laid_out: bool = False
    """Whether a reader has fixed the order of the axes."""
    outlives_group: bool = False


class Level(NamedTuple):
    """One loop of a nest."""

    axis: Axis
    lanes: int = 1
    """Elements in each step. It may be several native vectors."""
    tail_lanes: int = 1
    copies: int = 1
    """Neighbouring steps that run side by side, sharing the loops inside."""
    sum_block: int = 0
    """After this many steps, partial sums move to a wider total."""
    turned: bool = False
    """The copies are the rows of a square block that is transposed in registers."""

    @property
    def trips(self) -> int:
        return -(-self.axis.hint // (self.lanes * self.copies))


class Fill(NamedTuple):
    """Computes a value into a buffer, or without one into a register."""

    buffer: Buffer | None
    value: Value

    @property
    def operands(self) -> tuple[Value, ...]:
        return (self.value,)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.value.axes


@dataclass(eq=False)
class Nest:
    """Loops that produce outputs with the same axes. At each step all reads precede all writes."""

    outputs: list[Store | Fill]
    defines: Value | None = None
    """The value that this nest computes, where every other nest reads it from its home."""
    levels: list[Level] = field(default_factory=list)
    keyed_by: tuple[Span, ...] | None = None
    """If set, the result is kept for as long as a thread's groups agree in these spans."""

    @property
    def roots(self) -> list[Value]:
        return [operand for output in self.outputs for operand in output.operands]


@dataclass(eq=False)
class LoopStep:
    loop: Loop
    body: list[Step]
    spans: tuple[Span, ...]
    """Slowest first."""


Step: TypeAlias = Value | Nest | LoopStep
"""A scalar is computed where it stands. A tile value only marks where its nest would go."""


@dataclass(eq=False)
class Schedule:
    definition: Definition
    steps: list[Step] = field(default_factory=list)
    homes: dict[Value, Buffer] = field(default_factory=dict)
    reductions: dict[Value, list[Level]] = field(default_factory=dict)

    def is_leaf(self, value: Value, nest: Nest) -> bool:
        """Whether the nest finds the value ready made."""
        return value is not nest.defines and (not value.axes or value in self.homes)

    def fused(self, nest: Nest) -> list[Value]:
        """What the nest computes or reads, operands first."""
        return ancestors(nest.roots, lambda value: not self.is_leaf(value, nest))

    def give_home(self, value: Value) -> Nest:
        if value.axes:
            self.homes[value] = Buffer(value.dtype, value.axes)
        return Nest([Fill(self.homes.get(value), value)], defines=value)


def nests_in(steps: list[Step]) -> Iterator[Nest]:
    for step in steps:
        if isinstance(step, Nest):
            yield step
        elif isinstance(step, LoopStep):
            yield from nests_in(step.body)


def buffers_in(steps: list[Step]) -> list[Buffer]:
    outputs = (output for nest in nests_in(steps) for output in nest.outputs)
    return list(dict.fromkeys(o.buffer for o in outputs if isinstance(o, Fill) and o.buffer))
