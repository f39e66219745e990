"""What can be told of a node's values from its last few ops."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.planning.writing.ranges import value_range
from tunewright.graph.tracing.recording import current
from tunewright.graph.tracing.stand_ins.tape import Entry
from tunewright.runtime.views import ViewStep


def known_bound(node: Node) -> float:
    """A number above all of these integers, if it is known that none is negative; or infinity."""
    if node.op == "reduce" and node.attribute[0] == "add" and node.size:
        (terms,) = node.operands
        bound = (known_bound(terms) - 1) * (terms.size // node.size) + 1
        return bound if bound <= np.iinfo(node.dtype).max else math.inf
    least, greatest = value_range(node)
    return greatest + 1 if least >= 0 else math.inf


def same_step(first: ViewStep, second: ViewStep) -> bool:
    if first.op != "shift" or first[:2] != second[:2]:
        return first == second
    return len(first.attribute) == len(second.attribute) and all(
        (a[0], a[2]) == (b[0], b[2]) and same_values(a[1], b[1])
        for a, b in zip(first.attribute, second.attribute, strict=True)
    )


def same_values(first: Node, second: Node, depth: int = 8) -> bool:
    """Whether the nodes are certain to be equal, by their last few ops."""
    if first is second:
        return True
    if not depth or (first.op, first.shape, first.dtype) != (second.op, second.shape, second.dtype):
        return False
    if first.op == "number":
        one, other = (current().tape.number_nodes[node] for node in (first, second))
        return one is other or (
            one.function is not None
            and (one.function, *map(_key, one.operands))
            == (other.function, *map(_key, other.operands))
        )
    if first.op == "constant":
        return bool(first.attribute.tobytes() == second.attribute.tobytes())
    if len(first.operands) != len(second.operands) or not (first.operands or first.op == "iota"):
        return False
    return first.attribute == second.attribute and all(
        same_values(*pair, depth - 1) for pair in zip(first.operands, second.operands, strict=True)
    )


def _key(operand: Any) -> Any:
    return operand if type(operand) is Entry else repr(operand)
