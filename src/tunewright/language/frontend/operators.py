"""Python's operators: computed now on compile-time values, and as ufuncs on the others."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tunewright.language.frontend.arithmetic import negation, operate
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.library.products import matmul
from tunewright.language.frontend.sequences import elements
from tunewright.language.frontend.values import Step, derived, is_static, plain

_OPERATORS: dict[type[ast.AST], tuple[Callable[..., Any], str]] = {
    ast.Add: (operator.add, "add"),
    ast.Sub: (operator.sub, "subtract"),
    ast.Mult: (operator.mul, "multiply"),
    ast.Div: (operator.truediv, "divide"),
    ast.FloorDiv: (operator.floordiv, "floor_divide"),
    ast.Mod: (operator.mod, "remainder"),
    ast.Pow: (operator.pow, "power"),
    ast.LShift: (operator.lshift, "left_shift"),
    ast.RShift: (operator.rshift, "right_shift"),
    ast.BitAnd: (operator.and_, "bitwise_and"),
    ast.BitOr: (operator.or_, "bitwise_or"),
    ast.BitXor: (operator.xor, "bitwise_xor"),
    ast.USub: (operator.neg, "negative"),
    ast.UAdd: (operator.pos, "positive"),
    ast.Invert: (operator.invert, "invert"),
    ast.Eq: (operator.eq, "equal"),
    ast.NotEq: (operator.ne, "not_equal"),
    ast.Lt: (operator.lt, "less"),
    ast.LtE: (operator.le, "less_equal"),
    ast.Gt: (operator.gt, "greater"),
    ast.GtE: (operator.ge, "greater_equal"),
}


def unary(cx: Context, op: ast.unaryop, operand: Any) -> Any:
    return negation(cx, operand) if isinstance(op, ast.Not) else _compute(cx, op, operand)


def binary(cx: Context, op: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(op, ast.MatMult):
        return matmul(cx, left, right)
    if isinstance(left, tuple | list) and (isinstance(right, tuple | list) or is_static(right)):
        return _OPERATORS[type(op)][0](left, right)
    return _compute(cx, op, left, right)


def compare(cx: Context, op: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(op, ast.Is | ast.IsNot):
        return (left is right) == isinstance(op, ast.Is)
    if isinstance(op, ast.In | ast.NotIn):
        if is_static(left) and is_static(right):
            return (left in right) == isinstance(op, ast.In)
        matches = [compare(cx, ast.Eq(), left, item) for item in elements(cx, right)]
        found = reduce(lambda a, b: _compute(cx, ast.BitOr(), a, b), matches, False)
        return found if isinstance(op, ast.In) else negation(cx, found)
    if isinstance(op, ast.Eq | ast.NotEq) and isinstance(left, tuple) and isinstance(right, tuple):
        matches = [compare(cx, ast.Eq(), *pair) for pair in zip(left, right, strict=False)]
        same: Any = len(left) == len(right)
        same = reduce(lambda a, b: _compute(cx, ast.BitAnd(), a, b), matches, same)
        return same if isinstance(op, ast.Eq) else negation(cx, same)
    return _compute(cx, op, left, right)


def _compute(cx: Context, op: ast.AST, *operands: Any) -> Any:
    function, name = _OPERATORS[type(op)]
    if not is_static(operands):
        return operate(cx, name, *operands)
    with np.errstate(all="ignore"):
        result = function(*map(plain, operands))
    is_step = type(result) is int and any(isinstance(each, Step) for each in operands)
    return Step(result) if is_step else derived(result, operands)
