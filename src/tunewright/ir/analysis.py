"""Questions about IR that passes and back ends share."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from tunewright.ir.nodes import Array, Axis, Block, Loop, Store, Value, walk
from tunewright.ir.ops import POINTWISE, REDUCTIONS


def power_at_least(number: int) -> int:
    """The least power of two that is no smaller."""
    return 1 << max(number - 1, 0).bit_length()


def power_at_most(number: int) -> int:
    """The greatest power of two that is no larger, or else 1."""
    return 1 << max(number, 1).bit_length() - 1


def is_affine(value: Value) -> bool:
    """Whether the value is a tile of evenly spaced indices, which costs next to nothing."""
    return bool(value.axes) and len(value.slopes) == len(value.axes)


def element_stride(array: Array, indices: Sequence[Value], axis: Axis) -> int | None:
    """The elements between neighbours along an axis, if that is fixed at compile time."""
    total = 0
    for index, stride in zip(indices, array.strides, strict=True):
        step = index.slope(axis)
        if step is None or (step and stride is None):
            return None
        total += step * (stride or 0)
    return total


def ancestors(roots: Iterable[Value], descend: Callable[[Value], bool]) -> list[Value]:
    """The roots and what they are made from, operands first, looking into what `descend` admits."""
    order: list[Value] = []
    seen: set[Value] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        value, expanded = stack.pop()
        if expanded:
            order.append(value)
        elif value not in seen:
            seen.add(value)
            stack.append((value, True))
            if descend(value):
                stack.extend((operand, False) for operand in reversed(value.operands))
    return order


def written_arrays(block: Block) -> set[Array]:
    return {statement.array for statement in walk(block) if isinstance(statement, Store)}


def volume(axes: Iterable[Axis]) -> int:
    """The elements that a tile along these axes is expected to have."""
    return math.prod(axis.hint for axis in axes)


def reduction_name(value: Value) -> str:
    name: str = "add" if value.op == "dot" else value.attribute
    return name


def element_cost(value: Value) -> float:
    """Rough instructions for each element that the op itself touches."""
    if value.op in POINTWISE:
        return POINTWISE[value.op].cost
    if value.over:
        reduction = REDUCTIONS[reduction_name(value)]
        return POINTWISE[reduction.combine].cost + 2 * reduction.locates
    return 1 if value.op == "cast" else 0


def longest_reduction(block: Block) -> int:
    """The most terms that are expected to meet in one sum."""
    values = (statement for statement in walk(block) if isinstance(statement, Value))
    return max((volume(value.over) for value in values), default=1)


def use_counts(block: Block) -> Counter[Value]:
    counts: Counter[Value] = Counter()
    for statement in walk(block):
        counts.update(statement.operands)
        if isinstance(statement, Loop):
            counts.update(carry.following for carry in statement.carries)
    return counts


def is_fixed(value: Value) -> bool:
    """Whether a scalar follows from the launch's scalars and extents alone."""
    sources = ancestors([value], lambda _: True)
    return not any(source.axes or source.op in ("bound", "load") for source in sources)
