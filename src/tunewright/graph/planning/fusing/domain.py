"""A group's loop variables in their final form: merged where memory allows, and sized by class."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

from tunewright.graph.nodes import Node
from tunewright.graph.planning.fusing.groups import Group
from tunewright.graph.planning.fusing.indexing import Dim, Linear, Lookup, leaves_of
from tunewright.ir.ops import REDUCTIONS
from tunewright.runtime.size_classes import SHORT, extent_class, is_static


class Domain:
    def __init__(self, group: Group, addresses: Sequence[Linear]) -> None:
        reductions = [
            (leaves_of(filter(None, member.over)), _keeps_order(member.node))
            for member in group.members
            if member.over
        ]
        self._loops = [(group.dims, any(dim.in_order for dim in group.dims)), *reductions]
        self._strides = [dict(address.terms) for address in addresses]
        self._unrolled = {d for d, size in group.fold_tiles.items() if d.extent == size <= SHORT}
        """Merged, their length would be known only at run time."""
        self.extents = {dim: dim.extent for dims, _ in self._loops for dim in dims}
        """Of the variables that remain. One that absorbed its outer neighbour has grown."""
        while pair := next(filter(self._can_merge, permutations(self.extents, 2)), None):
            outer, inner = pair
            self.extents[inner] *= self.extents.pop(outer)
        self.variables = list(self.extents)
        terms = (dim for address in addresses for dim, _ in address.terms)
        self.extents |= {dim: dim.extent for dim in terms if isinstance(dim, Lookup)}
        self._inner = {dim for address in addresses for dim in self.dims_of(address)[1:]}

    def _can_merge(self, pair: tuple[Dim, Dim]) -> bool:
        outer, inner = pair
        alike = (outer.parallel, outer.in_order) == (inner.parallel, inner.in_order)
        if not (alike and outer.divisible and inner.divisible) or inner in self._unrolled:
            return False
        for dims, ordered in self._loops:
            left = self.remaining(dims)
            if (outer in left) != (inner in left):
                return False
            if ordered and outer in left and left.index(outer) + 1 != left.index(inner):
                return False
        extent = self.extents[inner]
        return all(s.get(outer, 0) == s.get(inner, 0) * extent for s in self._strides)

    def remaining(self, dims: Sequence[Dim]) -> list[Dim]:
        return [dim for dim in dims if dim in self.extents]

    def dims_of(self, address: Linear) -> list[Dim]:
        """The variables that an address moves with, by falling stride."""
        terms = sorted(address.terms, key=lambda term: -abs(term[1]))
        return self.remaining([dim for dim, _ in terms])

    def is_static(self, dim: Dim) -> bool:
        return is_static(self.extents[dim], inner=dim in self._inner)

    def hint(self, dim: Dim) -> int:
        return extent_class(self.extents[dim], inner=dim in self._inner)


def _keeps_order(reduction: Node) -> bool:
    return reduction.op == "fold" or REDUCTIONS[reduction.attribute[0]].locates
