"""Checks an algebraic law of an op of two operands, for every value of a dtype."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Value
from tunewright.ir.ops import POINTWISE
from tunewright.proofs.algebra.claims import Finding, prove_equal
from tunewright.proofs.algebra.meanings import Node, operands_first


@dataclass(frozen=True)
class Expression:
    """An op of a user's own, as kernel IR or as a graph."""

    parameters: Sequence[Node]
    result: Node


Operation = str | Expression
_Apply = Callable[[Value, Value], Value]


def check_law(
    law: str,
    op: Operation,
    dtype: DType,
    *,
    element: Any = None,
    over: Operation | None = None,
    signed_zeros: bool = True,
    seconds: float = 5.0,
) -> Finding:
    """`identity` and `absorbing` take an `element`, and `distributive` the op that it is `over`.

    Those three are checked on both sides. A refutation names the operands a, b and c.
    """
    dtype = np.dtype(dtype)
    findings = []
    for left, right in _equations(law, partial(_applied, op), dtype, element, over):
        findings.append(prove_equal(left, right, signed_zeros=signed_zeros, seconds=seconds))
        if findings[-1].status == "refuted":
            return findings[-1]
    return next((finding for finding in findings if finding.status == "unknown"), findings[0])


def _equations(
    law: str, f: _Apply, dtype: DType, element: Any, over: Operation | None
) -> list[tuple[Value, Value]]:
    a, b, c = (Value("scalar", (), dtype, attribute=name) for name in "abc")
    match law:
        case "commutative":
            return [(f(a, b), f(b, a))]
        case "associative":
            return [(f(f(a, b), c), f(a, f(b, c)))]
        case "idempotent":
            return [(f(a, a), a)]
        case "identity" | "absorbing":
            if element is None:
                raise ValueError(f"the law {law!r} needs an element")
            e = Value("constant", (), dtype, attribute=np.asarray(element).astype(dtype)[()])
            result = a if law == "identity" else e
            return [(f(a, e), result), (f(e, a), result)]
        case "distributive":
            if over is None:
                raise ValueError("the law 'distributive' needs an op to distribute over")
            g = partial(_applied, over)
            return [(f(a, g(b, c)), g(f(a, b), f(a, c))), (f(g(b, c), a), g(f(b, a), f(c, a)))]
    raise ValueError(f"{law!r} is no law that can be checked")


def _applied(op: Operation, *operands: Value) -> Value:
    """Built without the builder, which would simplify by the very laws that are in question."""
    dtypes = [operand.dtype for operand in operands]
    if isinstance(op, str):
        return Value(op, operands, POINTWISE[op].result_dtype(dtypes))
    if [parameter.dtype for parameter in op.parameters] != dtypes:
        raise TypeError(f"the op does not take ({', '.join(map(str, dtypes))})")
    copies: dict[Node, Value] = dict(zip(op.parameters, operands, strict=True))
    for node in operands_first([op.result], op.parameters):
        copied = tuple(copies[operand] for operand in node.operands)
        # Every element stands for the same number, so that a new shape changes nothing.
        name = "copy" if node.op == "reshape" else node.op
        if name in ("scalar", "input"):
            raise ValueError("the op reads a value that is not one of its two operands")
        attribute = node.attribute if name == "constant" else None
        copies[node] = Value(name, copied, node.dtype, attribute=attribute)
    return copies[op.result]
