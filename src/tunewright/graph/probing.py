"""Runs a trace in NumPy, node by node, with errors wherever compiled code may round otherwise.

Nudging the arguments cannot show this for floats that a function makes from integers or globals.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.tracing import Trace
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.runtime.execute import convert
from tunewright.tuning.spread import Jitter


def run_with_jitter(trace: Trace, jitter: Jitter | None, *leaves: Any) -> Any:
    slots = [*leaves, *trace.captured, *((trace.derive and trace.derive(*leaves)) or ())]
    nodes = topological_order(trace.outputs)
    uses = Counter([*trace.outputs, *(operand for node in nodes for operand in node.operands)])
    values: dict[Node, Any] = {}
    for node in nodes:
        operands = [
            jitter(values[operand]) if jitter and _is_loose_term(node, operand) else values[operand]
            for operand in node.operands
        ]
        precise = jitter is not None and jitter.sums_precisely
        value = np.asarray(_evaluate(node, operands, slots, precise))
        values[node] = jitter(value) if jitter and _is_elementary(node) else value
        for operand in node.operands:
            uses[operand] -= 1
            if not uses[operand]:
                del values[operand]
    results = tuple(np.array(values[node]) for node in trace.outputs)
    if trace.finish is not None:
        return trace.finish(*leaves, *results)
    return results[0] if len(results) == 1 else results or None


def _is_loose_term(node: Node, operand: Node) -> bool:
    """Whether the node may regroup the operand's elements, or fuse the product that it is."""
    if node.op in ("add", "subtract"):
        return operand.op == "multiply"
    return node.op == "matmul" or (node.op == "reduce" and node.attribute[0] in ("add", "multiply"))


def _is_elementary(node: Node) -> bool:
    return node.op in POINTWISE and POINTWISE[node.op].is_elementary


def _evaluate(node: Node, operands: Sequence[Any], slots: Sequence[Any], precise: bool) -> Any:
    match node.op:
        case "input":
            return slots[node.attribute]
        case "number":
            return convert(slots[node.attribute], node.dtype)
        case "constant":
            return node.attribute
        case "cast" | "copy":
            return operands[0].astype(node.dtype)
        case "reduce":
            return _reduce(node, operands[0], precise)
        case "matmul":
            return np.matmul(*operands)
        case "broadcast":
            return np.broadcast_to(operands[0], node.shape)
        case "transpose":
            return operands[0].transpose(node.attribute)
        case "reshape":
            return operands[0].reshape(node.shape)
        case "slice":
            onwards = operands[0][
                *(slice(start, None, step) for start, step in node.attribute), ...
            ]
            return onwards[*map(slice, node.shape), ...]
    return POINTWISE[node.op].meaning(*operands)


def _reduce(node: Node, terms: Any, precise: bool) -> Any:
    name, dropped = node.attribute
    if not REDUCTIONS[name].locates:
        wide = np.longdouble if precise and node.dtype.kind == "f" else node.dtype
        return getattr(np, name).reduce(terms, dropped, wide).astype(node.dtype)
    last = np.moveaxis(terms, dropped, range(-len(dropped), 0))
    rows = last.reshape(*node.shape, math.prod(terms.shape[d] for d in dropped))
    return getattr(np, name)(rows, axis=-1)
