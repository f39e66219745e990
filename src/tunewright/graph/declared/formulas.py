"""Traces a declared op to a formula over single elements, and hands that to the solver."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from tunewright.graph.combiner import Formula, Join, Operation
from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.tracing import Unsupported, trace
from tunewright.ir.contracts import Contract
from tunewright.ir.dtypes import DType, is_wide
from tunewright.ir.ops import POINTWISE
from tunewright.support.watch import Watch

_SOLVER_SECONDS = 1.0
_SAMPLE_LENGTH = 5


class Traced(NamedTuple):
    formula: Formula | None
    reason: str
    """Why there is none."""
    watches: tuple[Watch, ...]


def traced(op: Join, dtype: DType) -> Traced:
    samples = [np.ones(_SAMPLE_LENGTH, dtype) for _ in "ab"]
    try:
        # The copy makes an output of an operand that is given back as it is.
        found = trace(lambda a, b: op(a, b).copy(), samples, None)
    except Unsupported as refusal:
        return Traced(None, refusal.reason, refusal.watches)
    except Exception as problem:
        return Traced(None, f"tracing it failed with {type(problem).__name__}: {problem}", ())
    if found.captured or found.calls or found.updates:
        return Traced(None, "it uses an array besides its operands", found.watches)
    places: dict[Node, int] = {}
    operations: list[Operation] = []
    for node in topological_order(found.outputs):
        operands = tuple(places[operand] for operand in node.operands)
        if is_wide(node.dtype):
            return Traced(None, f"it computes with {node.dtype}", found.watches)
        if node.op == "input":
            places[node] = node.attribute
        elif node.op in ("broadcast", "copy"):
            places[node] = operands[0]
        elif node.op in POINTWISE or node.op in ("cast", "constant"):
            bits = node.attribute.tobytes() if node.op == "constant" else b""
            places[node] = 2 + len(operations)
            operations.append(Operation(node.op, operands, node.dtype, bits))
        else:
            return Traced(None, "it is not made of elementwise functions alone", found.watches)
    return Traced(Formula(tuple(operations), places[found.outputs[0]]), "", found.watches)


def solved(
    law: Contract, formula: Formula, dtype: DType, identity: Any
) -> tuple[bool, dict[str, Any]]:
    """Whether the solver proves the law, and the operands at which it fails if it refutes it."""
    if find_spec("z3") is None:
        return False, {}
    from tunewright.proofs.algebra.laws import Expression, check_law

    def make(operation: Operation, operands: list[Node]) -> Node:
        number = operation.number if operation.op == "constant" else None
        return Node(operation.op, tuple(operands), (), operation.dtype, number)

    left, right = (Node("input", (), (), dtype, name) for name in "ab")
    expression = Expression((left, right), formula.applied(make, left, right))
    options: dict[str, Any] = {"signed_zeros": False, "seconds": _SOLVER_SECONDS}
    finding = check_law(law.name.lower(), expression, dtype, element=identity, **options)
    return finding.status == "proved", dict(finding.values)
