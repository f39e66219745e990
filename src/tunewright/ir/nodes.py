"""The data structures of the kernel IR.

A tile's dimensions are named axes. Operands broadcast by name, so the IR has no transposes or
reshapes, and the axes of a value say exactly which loops it depends on.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from tunewright.ir.dtypes import INT64, DType

AMBIENT = frozenset({"constant", "scalar", "extent"})
"""Ops whose values are in scope everywhere, and stand in no block."""
PAIRS = "pairs"
"""Marks a dot whose int32 operands each hold two int16 terms. Only the CPU's passes make one."""


@dataclass(eq=False)
class Value:
    """A scalar or a tile.

    | op | operands | attribute |
    | --- | --- | --- |
    | `constant` | | a NumPy scalar |
    | `scalar` | | the parameter's name |
    | `extent` | | the array and the dimension |
    | `bound` | | none: a statement gives it its value |
    | `iota` | | none: it counts from zero along its one axis |
    | a name in `POINTWISE`, `cast` | its operands | |
    | `broadcast` | one, with fewer axes | |
    | `rename` | one, whose axes in order become this value's | |
    | `load` | an index for each dimension, and perhaps a mask | the array |
    | `scan` | one | a name in `REDUCTIONS`, and the axis to accumulate along |
    | `reduce` | one | a name in `REDUCTIONS` |
    | `dot` | two, whose products are summed | perhaps `PAIRS` |

    Where a mask is false, memory is not touched and a load's result is unspecified.
    """

    op: str
    operands: tuple[Value, ...]
    dtype: DType
    axes: tuple[Axis, ...] = ()
    attribute: Any = None
    over: tuple[Axis, ...] = ()
    """The axes that a `reduce` or `dot` takes away."""
    site: str = ""
    """For a load whose indices need checking: how an error names it."""
    slopes: dict[Axis, int] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.slopes = dict.fromkeys(self.axes, 1) if self.op == "iota" else {}
        weights = linear_weights(self)
        for axis in self.axes if weights else ():
            steps = [operand.slope(axis) for operand in self.operands]
            if None not in steps:
                self.slopes[axis] = sum(w * (s or 0) for w, s in zip(weights, steps, strict=True))

    def slope(self, axis: Axis) -> int | None:
        """By how much an index grows with each step along an axis, if by a constant."""
        return self.slopes.get(axis) if axis in self.axes else 0

    @property
    def indices(self) -> tuple[Value, ...]:
        """A load's."""
        return self.operands[: len(self.attribute.shape)]

    @property
    def mask(self) -> Value | None:
        """A load's."""
        return self.operands[-1] if len(self.operands) > len(self.attribute.shape) else None

    @property
    def known(self) -> Any:
        """A constant's number, or None."""
        return self.attribute.item() if self.op == "constant" else None


def linear_weights(value: Value) -> tuple[int, ...]:
    """If the value is an index that is a weighted sum of its operands, the weights."""
    if value.dtype != INT64:
        return ()
    if value.op == "multiply":
        left, right = (operand.known for operand in value.operands)
        return () if left is None and right is None else (right or 0, left or 0)
    return {"add": (1, 1), "subtract": (1, -1), "negative": (-1,), "broadcast": (1,)}.get(
        value.op, ()
    )


@dataclass(eq=False)
class Axis:
    name: str
    length: Value
    hint: int
    """The length that schedules plan for. Code is right at any length."""
    limit: int | None = None
    """A bound on the length, if one is known."""
    in_lanes: bool = False
    """Its elements are points that run side by side, and are few enough for registers."""

    @property
    def static(self) -> int | None:
        length: int | None = self.length.known
        return length


@dataclass(eq=False)
class Array:
    name: str
    dtype: DType
    strides: tuple[int | None, ...]
    """In elements, where fixed at compile time."""
    hint: int
    """The size in bytes that cost models plan for."""
    shape: tuple[Value, ...] = ()
    """Arrays that share an extent's value require those extents to be equal."""


ATOMICS = ("add", "minimum", "maximum", "exchange", "cas", "load", "store", "call")
"""`load` ignores its value, and `store` gives nothing. `call`, on the CPU alone, runs the native
`i64 function(address of the element, value)` whose address the element holds."""

Ordering = Literal["relaxed", "acquire", "release", "acq_rel"]
Scope = Literal["device", "system"]


@dataclass(eq=False)
class Store:
    """If several steps of a plain store name one element, one of their values stays."""

    array: Array
    indices: tuple[Value, ...]
    value: Value
    site: str = ""
    mask: Value | None = None
    atomic: str | None = None
    expected: Value | None = None
    """What `cas` compares the element with."""
    previous: Value | None = None
    """A `bound` value, for what an atomic found in the element."""
    ordering: Ordering = "relaxed"
    """How an atomic orders other accesses, as in C11."""
    scope: Scope = "device"
    """For whom it does so. Only `system` includes a GPU's host."""

    @property
    def operands(self) -> tuple[Value, ...]:
        return (*self.indices, self.value, *filter(None, (self.mask, self.expected)))

    @property
    def axes(self) -> tuple[Axis, ...]:
        return joined_axes(self.operands)


@dataclass(eq=False)
class Fail:
    """Stops the kernel. The message is the texts with a scalar integer between each two."""

    error: Literal["bounds", "assertion", "shape", "race", "empty"]
    texts: tuple[str, ...]
    operands: tuple[Value, ...] = ()


@dataclass(eq=False)
class Print:
    """Writes the texts to standard output, with a scalar or a tile between each two."""

    texts: tuple[str, ...]
    operands: tuple[Value, ...] = ()
    names: tuple[str, ...] | None = None
    """If set it is a breakpoint, at which the interpreter shows the operands under these names."""


@dataclass(eq=False)
class Span:
    """One dimension of a loop: `begin` to `end`, cut into tiles that each lie along `axis`."""

    begin: Value
    end: Value
    hint: int
    size: int | None
    """None until a launch candidate has chosen it."""
    start: Value
    axis: Axis
    tuned: bool
    """Whether the size is a launch candidate's choice."""


@dataclass(eq=False)
class Carry:
    """A value that one iteration hands to the next."""

    initial: Value
    current: Value
    following: Value
    final: Value
    in_order: bool = False
    """Even if it only gathers a sum, the terms may not be regrouped."""


LoopKind = Literal["tiles", "parallel", "points", "while", "if"]


@dataclass(eq=False)
class Loop:
    """All structured control flow. Values leave a body only through its carries.

    | kind | runs its body |
    | --- | --- |
    | `tiles` | for each tile of the spans, in order |
    | `parallel` | for each tile, in any order or at once |
    | `points` | likewise for each point, which the spans' `start` values name |
    | `while` | for as long as the condition, a carry's `current` value, holds |
    | `if` | once if the condition holds; an `else` is a second such loop |
    """

    spans: tuple[Span, ...]
    kind: LoopKind
    carries: tuple[Carry, ...] = ()
    body: Block = field(default_factory=list)
    condition: Value | None = None

    @property
    def parallel(self) -> bool:
        return self.kind in ("parallel", "points")

    @property
    def operands(self) -> tuple[Value, ...]:
        bounds = (value for span in self.spans for value in (span.begin, span.end))
        test = [self.condition] if self.kind == "if" and self.condition else []
        return (*bounds, *test, *(carry.initial for carry in self.carries))


Statement: TypeAlias = Value | Store | Loop | Fail | Print
Block: TypeAlias = list[Statement]


@dataclass(eq=False)
class Definition:
    """What a kernel computes. Arrays that it writes overlap no other parameter."""

    name: str
    parameters: tuple[Array | Value, ...]
    body: Block


def joined_axes(values: tuple[Value, ...] | list[Value]) -> tuple[Axis, ...]:
    return tuple(dict.fromkeys(axis for value in values for axis in value.axes))


def walk(block: Block) -> Iterator[Statement]:
    """Every statement in program order, nested ones too."""
    for statement in block:
        yield statement
        if isinstance(statement, Loop):
            yield from walk(statement.body)


def spans_of(definition: Definition) -> list[Span]:
    loops = (statement for statement in walk(definition.body) if isinstance(statement, Loop))
    return [span for loop in loops for span in loop.spans]


def defined_in(loop: Loop) -> set[Value]:
    """The values that may differ from one iteration to the next."""
    found: set[Value | None] = set()
    for statement in walk([loop]):
        if isinstance(statement, Loop):
            found.update(v for span in statement.spans for v in (span.start, span.axis.length))
            found.update(v for carry in statement.carries for v in (carry.current, carry.final))
        elif isinstance(statement, Value | Store):
            found.add(statement if isinstance(statement, Value) else statement.previous)
    return {value for value in found if value and value.op not in AMBIENT}
