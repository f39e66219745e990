"""What it costs to compute each node's elements again, and what they are made from."""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.graph.nodes import FOLDS, Node
from tunewright.graph.planning.layout import Layouts
from tunewright.graph.planning.writing.scatters import SCATTERS
from tunewright.ir.ops import POINTWISE

LARGE = 1 << 18
_ALLOWANCES = ((1 << 23, 128), (LARGE, 8))
"""From so many elements on, a broadcast is worth so many times more instructions not to store."""
_LEAST_SPREAD = 16
_FARTHEST = 256
_HIDDEN_BY_MEMORY = 4
_OWN_COSTS = {"cast": 1, "gather": 3, "position": 4}
_STARTS = frozenset({"memory", "triangle", *FOLDS, *SCATTERS})


class Estimates:
    def __init__(self, order: Sequence[Node], layouts: Layouts) -> None:
        self.costs: dict[Node, float] = {}
        """In instructions. What two operands share is counted twice."""
        self.sources: dict[Node, int] = {}
        """A bit for each array or reduction that a node is made from, element for element."""
        self._footprints: dict[Node, int] = {}
        """The elements of the largest array that it is made from."""
        self.after_products: set[Node] = set()
        """Matrix products, and what is made from them element for element."""
        for number, node in enumerate(order):
            if node.op in FOLDS:
                self.after_products.update([node] if _is_product(node, layouts) else ())
            elif not (_spreads(node) or self.after_products.isdisjoint(node.operands)):
                self.after_products.add(node)
            self._measure(node, 1 << number)
            footprint = max((self._footprints[operand] for operand in node.operands), default=0)
            if node.op == "memory":
                footprint = layouts.distinct_elements(node, set(range(len(node.shape))))
            self._footprints[node] = node.size if node.op in FOLDS else footprint

    def _measure(self, node: Node, own_bit: int) -> None:
        cost, sources = _own_cost(node), 0
        for operand in () if _spreads(node) else set(node.operands):
            cost += 0 if node.op in _STARTS else self.costs[operand]
            sources |= self.sources[operand]
        # Users can share the work of what is made of broadcasts, as they can a pass over memory.
        made_of_broadcasts = not sources and node.size > 1 and node.op in POINTWISE
        if made_of_broadcasts or (node.op in _STARTS and not _spreads(node)):
            sources |= own_bit
        self.costs[node], self.sources[node] = min(cost, 1e6), sources

    def is_as_cheap_as_a_copy(self, node: Node) -> bool:
        """Whether it is large, and so little work on one array that this hides behind the reads."""
        is_elementwise = node.op in POINTWISE or node.op == "cast"
        if node.size < LARGE or not is_elementwise or self.costs[node] > _HIDDEN_BY_MEMORY:
            return False
        arrays = [part for part in _parts(node) or () if part.op in _STARTS and not _spreads(part)]
        return 0 < sum(array.dtype.itemsize for array in arrays) <= node.dtype.itemsize

    def weighed_cost(self, node: Node) -> float:
        """The cost to set against that of storing, which is dear for a large broadcast."""
        if node.size < max(LARGE, _LEAST_SPREAD * self._footprints[node]):
            return self.costs[node]
        if (parts := _parts(node)) is None:
            return self.costs[node]
        allowance = next(factor for least, factor in _ALLOWANCES if node.size >= least)
        return sum(map(_own_cost, parts)) / allowance


def _is_product(node: Node, layouts: Layouts) -> bool:
    return node.op == "reduce" and layouts.is_product(node)


def _parts(node: Node) -> list[Node] | None:
    """What computing it again takes, back to what is read. None if that is too much to list."""
    parts = [node]
    for part in parts:
        if len(parts) > _FARTHEST:
            return None
        if not (part.op in _STARTS or _spreads(part)):
            parts += [each for each in dict.fromkeys(part.operands) if each not in parts]
    return parts


def _spreads(node: Node) -> bool:
    if node.op == "memory":
        return 0 in node.attribute[2] and 1 not in node.shape
    return node.op == "broadcast" and node.size > node.operands[0].size


def _own_cost(node: Node) -> float:
    if node.op in POINTWISE:
        return POINTWISE[node.op].cost
    is_read = node.op in _STARTS or (_spreads(node) and node.operands[0].size > 1)
    return 1 if is_read else _OWN_COSTS.get(node.op, 0)
