"""The order in memory that NumPy would give each node, which results keep and loops follow."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from tunewright.graph.nodes import ALIKE, Node, Shape

Strides = tuple[int, ...]
SIGN = "sign"
"""Marks a `negative` that NumPy would never build, and which so keeps its operand's layout."""


def dense_strides(shape: Shape, order: Sequence[int], item: int = 1) -> Strides:
    strides, step = [0] * len(shape), item
    for dimension in reversed(order):
        strides[dimension] = step
        step *= max(shape[dimension], 1)
    return tuple(strides)


def view_strides(view: Node, strides: Strides) -> Strides | None:
    """A view's strides, given its operand's. None for a reshape that would have to copy."""
    (operand,) = view.operands
    if view.op == "transpose":
        return tuple(strides[dimension] for dimension in view.attribute)
    if view.op == "slice":
        return tuple(s * step for s, (_, step) in zip(strides, view.attribute, strict=True))
    if view.op == "window":
        return tuple(sum(map(operator.mul, steps, strides)) for steps in view.attribute)
    if view.op == "broadcast":
        kept = [s if n > 1 else 0 for s, n in zip(strides, operand.shape, strict=True)]
        return (*[0] * (len(view.shape) - len(kept)), *kept)
    old = [(n, stride) for n, stride in zip(operand.shape, strides, strict=True) if n > 1]
    new, left, step = [], 1, 0
    for length in reversed(view.shape):
        if length > 1 and left == 1:
            left, step = old.pop()
        while left % length:
            outer, stride = old.pop()
            if stride != left * step:
                return None
            left *= outer
        new.append(step)
        left, step = left // length, step * length
    return tuple(reversed(new))


class Layouts:
    """Nodes must be added operands first. A stride of zero marks a dimension that is broadcast."""

    def __init__(self) -> None:
        self._strides: dict[Node, Strides] = {}

    def __contains__(self, node: object) -> bool:
        return node in self._strides

    def add(self, node: Node) -> None:
        strides = self._infer(node) if node.size else None
        strides = strides or dense_strides(node.shape, range(len(node.shape)))
        self._strides[node] = tuple(
            s if n > 1 else 0 for s, n in zip(strides, node.shape, strict=True)
        )

    def varying(self, node: Node) -> set[int]:
        return {dimension for dimension, stride in enumerate(self._strides[node]) if stride}

    def order(self, *nodes: Node) -> list[int]:
        """The dimensions of nodes of one shape, outermost first. C order settles disputes."""
        order: list[int] = []
        for dimension in reversed(range(len(nodes[0].shape))):
            place = 0
            for position, other in enumerate(order):
                pairs = [(self._strides[n][dimension], self._strides[n][other]) for n in nodes]
                inside = [abs(own) < abs(theirs) for own, theirs in pairs if own and theirs]
                if inside and not all(inside):
                    break
                place = position + 1 if inside else place
            order.insert(place, dimension)
        return order

    def _infer(self, node: Node) -> Strides | None:
        match node.op:
            case "memory":
                strides: Strides = node.attribute[2]
                return strides
            case "broadcast" | "transpose" | "slice" | "reshape" | "window":
                return view_strides(node, self._strides[node.operands[0]])
            case "copy" if node.attribute == ALIKE:
                pass
            case "constant" | "number" | "copy" | "iota" | "gather" | "tables":
                return None
            case "negative" if node.attribute == SIGN:
                return self._strides[node.operands[0]]
            case "scatter":
                return dense_strides(node.shape, self.order(node.operands[0]))
            case "fold":
                along, order = node.attribute[1], self.order(node.operands[0])
                return dense_strides(node.shape, [d - (d > along) for d in order if d != along])
            case "reduce" | "partial":
                dropped, order = node.attribute[1], self.order(*node.operands)
                kept = [d for d in range(len(order)) if d not in dropped]
                inner = kept if self.is_product(node) else [d for d in order if d in kept]
                places = [kept.index(dimension) for dimension in inner]
                chunked = node.op == "partial"
                return dense_strides(
                    node.shape, [0, *(p + 1 for p in places)] if chunked else places
                )
        return dense_strides(node.shape, self.order(*node.operands))

    def is_product(self, reduction: Node) -> bool:
        """Whether each of two operands is used again along a dimension that the other brings."""
        if len(reduction.operands) != 2:
            return False
        left, right = (self.varying(o) - set(reduction.attribute[1]) for o in reduction.operands)
        return bool(left - right and right - left)

    def distinct_elements(self, node: Node, dimensions: set[int]) -> int:
        return math.prod(node.shape[d] for d in self.varying(node) & dimensions)
