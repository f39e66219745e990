"""The parts of a schedule."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tunewright.ir.analysis import ancestors, element_stride
from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Axis, Definition, Fail, Loop, Print, Span, Store, Value

SHORT = 4


def is_short(axis: Axis) -> bool:
    """Such an axis is unrolled whole, so what its steps have in common is computed once."""
    return axis.static is not None and axis.static <= SHORT


def is_near(stride: int | None) -> bool:
    """At such a stride, whole vectors and shuffles replace one access a lane."""
    return stride is not None and 1 < stride <= SHORT


def interleaved_axis(store: Store, vector: Axis) -> Axis | None:
    """The short axis whose steps fill the gaps between the store's lanes, if one does."""
    stride = element_stride(store.array, store.indices, vector)
    for axis in store.axes if is_near(stride) and not store.mask else ():
        if axis.static == stride and element_stride(store.array, store.indices, axis) == 1:
            return axis
    return None


def counted_mask(reduction: Value) -> Value | None:
    """If the reduction only counts the true elements along a tile's last axis, the tile."""
    term = reduction.operands[0]
    sums = reduction.op == "reduce" and reduction.attribute == "add" and term.dtype.kind in "iu"
    counts = sums and term.op == "cast" and term.operands[0].dtype.kind == "b"
    return term.operands[0] if counts and term.axes[-1] in reduction.over else None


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

    def lay_out(self, levels: Sequence[Level], last: Axis | None, panel: int = 0) -> None:
        """Orders the axes as these loops walk them, unless an earlier reader has had its way."""
        if not self.laid_out:
            order = {level.axis: position for position, level in enumerate(levels)}
            self.axes = tuple(sorted(self.axes, key=lambda a: (a is last, order.get(a, -1))))
            self.panel = panel if len(self.axes) > 1 else 0
            self.laid_out = True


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
    exact: bool = False
    """The last few steps run singly, where otherwise copies would repeat the last element."""
    tail_vectors: int = 1
    """How many native vectors `tail_lanes` makes."""
    all_tails: bool = False
    """Every step is masked, and there is no code for whole ones."""
    turned: bool = False
    """The copies are the rows of a square block that is transposed in registers."""
    spread: bool = False
    """The copies lie far apart, and each walks a part of the axis from start to end."""

    @property
    def step(self) -> int:
        return self.lanes * self.copies

    @property
    def native_lanes(self) -> int:
        return self.tail_lanes // self.tail_vectors

    @property
    def trips(self) -> int:
        return -(-self.axis.hint // self.step)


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
    def is_atomic(self) -> bool:
        return any(isinstance(output, Store) and output.atomic for output in self.outputs)

    @property
    def scanned(self) -> Axis | None:
        """The axis that must be walked in order."""
        return self.defines.attribute[1] if self.defines and self.defines.op == "scan" else None

    @property
    def roots(self) -> list[Value]:
        return [operand for output in self.outputs for operand in output.operands]


@dataclass(eq=False)
class LoopStep:
    loop: Loop
    body: list[Step]
    spans: tuple[Span, ...]
    """Slowest first."""
    before: list[Nest] = field(default_factory=list)
    after: list[Nest] = field(default_factory=list)
    """What a thread does before and after each run of groups."""


class Turned(NamedTuple):
    """Of a product that is computed transposed: the axis along the lanes, and the other operand."""

    rows: Axis
    matrix: Value


Step: TypeAlias = Value | Nest | LoopStep | Fail | Print
"""A scalar is computed where it stands. A tile value only marks where its nest would go."""


@dataclass(eq=False)
class Schedule:
    definition: Definition
    steps: list[Step] = field(default_factory=list)
    homes: dict[Value, Buffer] = field(default_factory=dict)
    reductions: dict[Value, list[Level]] = field(default_factory=dict)
    private: dict[Store, Buffer] = field(default_factory=dict)
    """Atomics that go to a thread's own copy of their array."""
    across: Axis | None = None
    """If set, it lies along the lanes wherever it can."""
    turned: dict[Value, Turned] = field(default_factory=dict)

    def looks_into(self, value: Value, nest: Nest) -> bool:
        """Whether the nest computes the value from operands along its own axes."""
        return value.op != "rename" and not self.is_leaf(value, nest)

    def is_leaf(self, value: Value, nest: Nest) -> bool:
        """Whether the nest finds the value ready made."""
        return value is not nest.defines and (not value.axes or value in self.homes)

    def fused(self, nest: Nest) -> list[Value]:
        """What the nest computes or reads, operands first."""
        return ancestors(nest.roots, lambda value: self.looks_into(value, nest))

    def give_home(self, value: Value) -> Nest:
        if value.axes:
            self.homes[value] = Buffer(value.dtype, value.axes)
        return Nest([Fill(self.homes.get(value), value)], defines=value)


def steps_in(steps: Sequence[Step], *, into_parallel: bool = True) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, LoopStep) and (into_parallel or not step.loop.parallel):
            inner = [*step.before, *step.body, *step.after]
            yield from steps_in(inner, into_parallel=into_parallel)


def parallel_steps(steps: Sequence[Step]) -> list[LoopStep]:
    return [step for step in steps_in(steps) if isinstance(step, LoopStep) and step.loop.parallel]


def nests_in(steps: Sequence[Step]) -> list[Nest]:
    return [step for step in steps_in(steps) if isinstance(step, Nest)]


def buffers_in(steps: Sequence[Step], schedule: Schedule) -> list[Buffer]:
    """Those that the steps fill themselves, and not in a parallel loop of theirs."""
    nests = (step for step in steps_in(steps, into_parallel=False) if isinstance(step, Nest))
    filled = (
        output.buffer
        if isinstance(output, Fill)
        else schedule.homes.get(output.previous)
        if output.previous
        else None
        for nest in nests
        for output in nest.outputs
    )
    return list(dict.fromkeys(filter(None, filled)))
