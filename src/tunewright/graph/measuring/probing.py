"""Runs a trace in NumPy, node by node, with errors wherever compiled code may round otherwise.

Nudging the arguments cannot show this for floats that a function makes from integers or globals.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from tunewright.graph.meaning import evaluate
from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.tracing import Trace
from tunewright.ir.ops import POINTWISE
from tunewright.tuning.checking.spread import Jitter


def run_with_jitter(trace: Trace, jitter: Jitter | None, *leaves: Any) -> Any:
    slots = [*leaves, *trace.captured, *((trace.derive and trace.derive(*leaves)) or ())]
    roots = [*trace.outputs, *(node for _, node in trace.updates)]
    nodes = topological_order(roots)
    uses = Counter([*roots, *(operand for node in nodes for operand in node.operands)])
    values: dict[Node, Any] = {}
    for node in nodes:
        operands = [
            jitter(values[operand]) if jitter and _is_loose_term(node, operand) else values[operand]
            for operand in node.operands
        ]
        precise = jitter is not None and jitter.sums_precisely
        value = evaluate(node, operands, slots, precise)
        values[node] = jitter(value) if jitter and _is_elementary(node) else value
        for operand in node.operands:
            uses[operand] -= 1
            if not uses[operand]:
                del values[operand]
    results = tuple(np.array(values[node]) for node in trace.outputs)
    # A new value may be a view of an array that another update changes.
    for slot, value in [(slot, np.array(values[node])) for slot, node in trace.updates]:
        slots[slot][...] = value
    if trace.finish is not None:
        return trace.finish(*leaves, *results)
    return results[0] if len(results) == 1 else results or None


def _is_loose_term(node: Node, operand: Node) -> bool:
    """Whether the node may regroup the operand's elements, or fuse the product that it is."""
    if node.op in ("add", "subtract"):
        return operand.op == "multiply"
    if node.op == "fold":
        return bool(node.attribute[0].regroups)
    return node.op == "matmul" or (node.op == "reduce" and node.attribute[0] in ("add", "multiply"))


def _is_elementary(node: Node) -> bool:
    return node.op in POINTWISE and POINTWISE[node.op].is_elementary
