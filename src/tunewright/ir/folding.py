"""Simplifications that keep every bit of a result, applied as values are built."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tunewright.ir.dtypes import DType, is_half
from tunewright.ir.nodes import Value
from tunewright.ir.ops import POINTWISE, Law

# For floats, adding zero changes -0.0, so these hold for integers alone.
_INTEGER_IDENTITIES = {"add": 0, "subtract": 0, "multiply": 1, "floor_divide": 1}


def fold(value: Value, constant: Callable[[Any, DType], Value]) -> Value | None:
    """An existing value or a constant that equals this one, if there is one."""
    op, operands = value.op, value.operands
    if op in ("cast", "broadcast"):
        (operand,) = operands
        if operand.dtype == value.dtype and len(operand.axes) == len(value.axes):
            return operand
        if op == "cast" and operand.op == "constant" and not is_half(value.dtype):
            return constant(operand.attribute, value.dtype)
    if op not in POINTWISE:
        return None
    if all(operand.op == "constant" for operand in operands):
        with np.errstate(all="ignore"):
            folded = POINTWISE[op].meaning(*(operand.attribute for operand in operands))
        return constant(folded, value.dtype)
    if value.dtype.kind in "iu" and op in _INTEGER_IDENTITIES:
        left, right = operands
        if right.known == _INTEGER_IDENTITIES[op]:
            return left
        if left.known == _INTEGER_IDENTITIES[op] and Law.COMMUTATIVE in POINTWISE[op].laws:
            return right
    return None
