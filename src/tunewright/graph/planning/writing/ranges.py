"""The least and greatest value that an integer node can hold, to spare an index its check."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container
from itertools import product, starmap

import numpy as np

from tunewright.graph.nodes import VIEWS, Node

Range = tuple[int, int]

_DEEPEST = 12
_PASSED_ON = frozenset({*VIEWS, "copy", "cast", "gather"})
_AT_CORNERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "minimum": min,
    "maximum": max,
}


def is_within(indices: Node, extent: int, unknown: Container[Node] = ()) -> bool:
    least, greatest = value_range(indices, unknown)
    return least >= 0 and greatest < extent


def value_range(node: Node, unknown: Container[Node] = (), depth: int = _DEEPEST) -> Range:
    """The unknown nodes are taken to hold anything."""
    if node.dtype.kind == "b":
        return 0, 1
    limits = np.iinfo(node.dtype)
    found = _by_construction(node, unknown, depth - 1) if depth and node not in unknown else None
    # What may wrap around can be anything.
    if found and limits.min <= found[0] and found[1] <= limits.max:
        return found
    return limits.min, limits.max


def _by_construction(node: Node, unknown: Container[Node], depth: int) -> Range | None:
    match node.op:
        case "constant":
            return int(node.attribute), int(node.attribute)
        case "iota":
            return 0, node.size - 1
        case "position":
            return 0, node.attribute[0] - 1
        case "reduce" if node.attribute[0] in ("argmax", "argmin"):
            return 0, node.operands[0].size // node.size - 1
        case "where":
            first, second = (value_range(operand, unknown, depth) for operand in node.operands[1:])
            return min(first[0], second[0]), max(first[1], second[1])
    if not node.operands or node.operands[0].dtype.kind not in "biu":
        return None
    if node.op in _PASSED_ON:
        return value_range(node.operands[0], unknown, depth)
    if len(node.operands) != 2:
        return None
    return _of_two(node.op, *(value_range(operand, unknown, depth) for operand in node.operands))


def _of_two(op: str, left: Range, right: Range) -> Range | None:
    function = _AT_CORNERS.get(op)
    if op == "floor_divide" and right[0] > 0:
        function = operator.floordiv
    elif op == "right_shift" and right[0] >= 0 and right[1] < 64:
        function = operator.rshift
    if function:
        corners = list(starmap(function, product(left, right)))
        return min(corners), max(corners)
    if op == "remainder" and right[0] > 0:
        return 0, right[1] - 1
    masks = [greatest for least, greatest in (left, right) if least >= 0]
    return (0, min(masks)) if op == "bitwise_and" and masks else None
