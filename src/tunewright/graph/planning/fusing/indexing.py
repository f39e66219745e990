"""Which element of a node a kernel wants, as linear functions of the kernel's loop variables.

Views cost nothing, since they only change these functions.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tunewright.graph.nodes import Node
from tunewright.graph.planning.layout import dense_strides

_serials = itertools.count()


class Dim:
    """A loop variable. A reshape may cut it in two, after which its parts stand for it."""

    def __init__(self, extent: int, *, parallel: bool, divisible: bool = True) -> None:
        self.extent = extent
        self.parallel = parallel
        self.divisible = divisible
        self.in_order = False
        """Whether its steps run one after another, since they may write the same element."""
        self.parts: tuple[Dim, Dim] | None = None
        self.serial = next(_serials)

    def cut(self, inner: int) -> None:
        outer = Dim(self.extent // inner, parallel=self.parallel)
        self.parts = outer, Dim(inner, parallel=self.parallel)
        for part in self.parts:
            part.in_order = self.in_order

    def leaves(self) -> list[tuple[Dim, int]]:
        """The uncut variables that make up this one, outermost first, with their weights."""
        if not self.parts:
            return [(self, 1)]
        outer, inner = self.parts
        return [*((dim, weight * inner.extent) for dim, weight in outer.leaves()), *inner.leaves()]


def leaves_of(dims: Iterable[Dim]) -> list[Dim]:
    return [leaf for dim in dims for leaf, _ in dim.leaves()]


def volume(dims: Iterable[Dim]) -> int:
    return math.prod(dim.extent for dim in dims)


class Linear(NamedTuple):
    offset: int = 0
    terms: tuple[tuple[Dim, int], ...] = ()


Index = tuple[Linear, ...]


class Lookup(Dim):
    """A variable whose value is an element of a node, and less than its extent."""

    def __init__(self, node: Node, index: Index, extent: int) -> None:
        super().__init__(extent, parallel=False, divisible=False)
        self.node = node
        self.index = index


def variable(dim: Dim | None) -> Linear:
    return Linear(0, ((dim, 1),)) if dim else Linear()


def combine(parts: Iterable[tuple[Linear, int]], offset: int = 0) -> Linear:
    """A weighted sum, in the form in which equal functions compare equal."""
    weights: Counter[Dim] = Counter()
    for part, scale in parts:
        offset += part.offset * scale
        for dim, weight in part.terms:
            for leaf, place in dim.leaves():
                weights[leaf] += weight * place * scale
    terms = sorted((term for term in weights.items() if term[1]), key=lambda term: term[0].serial)
    return Linear(offset, tuple(terms))


def current(index: Index) -> Index:
    """The index in terms of the variables as they are cut now."""
    stale = any(dim.parts for linear in index for dim, _ in linear.terms)
    return tuple(combine([(linear, 1)]) for linear in index) if stale else index


def dims_in(index: Iterable[Linear]) -> set[Dim]:
    """The loop variables that an index moves with, also by way of what it looks up."""
    found: set[Dim] = set()
    for dim in leaves_of(dim for linear in index for dim, _ in linear.terms):
        found |= dims_in(dim.index) if isinstance(dim, Lookup) else {dim}
    return found


def lookups_in(index: Iterable[Linear]) -> list[Lookup]:
    return [dim for linear in index for dim, _ in linear.terms if isinstance(dim, Lookup)]


def is_one_to_one(linear: Linear) -> bool:
    """Whether no two steps of its variables give the same value."""
    reach = 0
    for dim, weight in sorted(linear.terms, key=lambda term: abs(term[1])):
        if abs(weight) <= reach or isinstance(dim, Lookup):
            return False
        reach += (dim.extent - 1) * abs(weight)
    return True


def covers(node: Node, index: Index) -> bool:
    """Whether the steps of the index's variables and the node's elements match one to one."""
    flat = flat_position(node, index)
    return volume(dim for dim, _ in flat.terms) == node.size and is_one_to_one(flat)


def address(index: Index, strides: Sequence[int], offset: int = 0) -> Linear:
    return combine(zip(index, strides, strict=True), offset)


def through_view(view: Node, index: Index) -> Index | None:
    """The index into a view's operand. None for a reshape that would need a division."""
    shape = view.operands[0].shape
    if view.op == "transpose":
        return tuple(index[view.attribute.index(dimension)] for dimension in range(len(index)))
    if view.op == "slice":
        pairs = zip(index, view.attribute, strict=True)
        return tuple(combine([(linear, step)], start) for linear, (start, step) in pairs)
    if view.op == "window":
        columns = ([steps[d] for steps in view.attribute] for d in range(len(shape)))
        return tuple(combine(zip(index, column, strict=True)) for column in columns)
    if view.op == "broadcast":
        kept = zip(index[len(index) - len(shape) :], shape, strict=True)
        return tuple(linear if length > 1 else Linear() for linear, length in kept)
    if [n for n in shape if n > 1] == [n for n in view.shape if n > 1]:
        long = iter(linear for linear, length in zip(index, view.shape, strict=True) if length > 1)
        return tuple(next(long) if length > 1 else Linear() for length in shape)
    flat, reversed_index = flat_position(view, index), []
    for length in reversed(shape):
        if not (parts := _divided(flat, length)):
            return None
        flat, remainder = parts
        reversed_index.append(remainder)
    return current(tuple(reversed(reversed_index)))


def flat_position(node: Node, index: Index) -> Linear:
    return address(index, dense_strides(node.shape, range(len(node.shape))))


def _divided(flat: Linear, divisor: int) -> tuple[Linear, Linear] | None:
    """Quotient and remainder, if both are linear, perhaps after cutting a variable."""
    small = [(dim, weight) for dim, weight in flat.terms if weight % divisor]
    spans = [(dim.extent - 1) * weight for dim, weight in small]
    block = (flat.offset + sum(min(span, 0) for span in spans)) // divisor
    if (flat.offset + sum(max(span, 0) for span in spans)) // divisor == block:
        large = tuple((dim, w // divisor) for dim, w in flat.terms if w % divisor == 0)
        return Linear(block, large), Linear(flat.offset - block * divisor, tuple(small))
    for dim, weight in small:
        inner, rest = divmod(divisor, abs(weight))
        if dim.divisible and not rest and dim.extent > inner and dim.extent % inner == 0:
            dim.cut(inner)
            return _divided(combine([(flat, 1)]), divisor)
    return None
