"""The IR's integer and Boolean ops as formulas. Integers wrap, unless their range rules it out."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import z3

from tunewright.ir.dtypes import DType

Formula: TypeAlias = Any
"""A z3 expression."""


class OutOfReach(Exception):
    """A claim cannot be put to the solver. The text says why."""


class Term(NamedTuple):
    formula: Formula
    low: int = 0
    high: int = 1


def number(value: int) -> Term:
    return Term(z3.IntVal(value), value, value)


def range_of(dtype: DType) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def least(a: Formula, b: Formula) -> Formula:
    return z3.If(a < b, a, b)


def greatest(a: Formula, b: Formula) -> Formula:
    return z3.If(a < b, b, a)


def every(formulas: Iterable[Formula]) -> Formula:
    parts = list(formulas)
    return z3.And(parts) if parts[1:] else parts[0] if parts else z3.BoolVal(True)


def some(formulas: Iterable[Formula]) -> Formula:
    parts = list(formulas)
    return z3.Or(parts) if parts[1:] else parts[0] if parts else z3.BoolVal(False)


def all_equal(first: Iterable[Formula], second: Iterable[Formula]) -> Formula:
    return every(a == b for a, b in zip(first, second, strict=True))


def within(index: Formula, extent: Formula) -> Formula:
    return z3.And(index >= 0, index < extent)


def parts_of(operation: int, *formulas: Formula) -> Iterator[Formula]:
    """Those with this z3 operation. Only they are wrapped, which would be most of the work."""
    context = z3.main_ctx().ref()
    seen, pending = set(), [formula.as_ast() for formula in formulas]
    while pending:
        node = pending.pop()
        if node.value in seen:
            continue
        seen.add(node.value)
        kind = z3.Z3_get_ast_kind(context, node)
        if kind == z3.Z3_QUANTIFIER_AST:
            pending.append(z3.Z3_get_quantifier_body(context, node))
        elif kind == z3.Z3_APP_AST:
            count = z3.Z3_get_app_num_args(context, node)
            pending += [z3.Z3_get_app_arg(context, node, n) for n in range(count)]
            if z3.Z3_get_decl_kind(context, z3.Z3_get_app_decl(context, node)) == operation:
                yield z3.ExprRef(node)


def variables_in(*formulas: Formula) -> set[str]:
    return {part.decl().name() for part in parts_of(z3.Z3_OP_UNINTERPRETED, *formulas)}


def is_zero(formula: Formula) -> bool:
    return bool(z3.simplify(formula, som=True).eq(z3.IntVal(0)))


def converted(term: Term, dtype: DType) -> Term:
    if dtype.kind == "b":
        return term if z3.is_bool(term.formula) else Term(term.formula != 0)
    if z3.is_bool(term.formula):
        return Term(z3.If(term.formula, 1, 0))
    low, high = range_of(dtype)
    if low <= term.low and term.high <= high:
        return term
    return Term((term.formula - low) % (high - low + 1) + low, low, high)


def _monotone(formula: Callable[..., Formula], bound: Callable[..., int]) -> Callable[..., Term]:
    """An op whose extremes lie at those of its operands."""

    def apply(a: Term, b: Term) -> Term:
        corners = [bound(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
        return Term(formula(a.formula, b.formula), min(corners), max(corners))

    return apply


def _magnitude(term: Term) -> int:
    return max(-term.low, term.high)


def _quotient(a: Term, b: Term) -> Term:
    x, y = a.formula, b.formula
    if b.low > 0:
        return _monotone(operator.truediv, operator.floordiv)(a, b)
    return Term(z3.If(y > 0, x / y, z3.If(y < 0, -x / -y, 0)), -_magnitude(a), _magnitude(a))


def _remainder(a: Term, b: Term) -> Term:
    x, y = a.formula, b.formula
    if b.low > 0:
        return Term(x % y, 0, b.high - 1)
    return Term(z3.If(y > 0, x % y, z3.If(y < 0, -(-x % -y), 0)), min(b.low, 0), max(b.high, 0))


def _low_bits(a: Term, b: Term) -> Term | None:
    for value, mask in ((a, b), (b, a)):
        if mask.low == mask.high and mask.low >= 0 and mask.low & (mask.low + 1) == 0:
            return _remainder(value, number(mask.low + 1))
    return None


def _shifted(scale: Callable[[Term, Term], Term]) -> Callable[..., Term | None]:
    return lambda a, n: scale(a, number(1 << n.low)) if 0 <= n.low == n.high < 64 else None


def _chosen(test: Term, a: Term, b: Term) -> Term:
    return Term(z3.If(test.formula, a.formula, b.formula), min(a.low, b.low), max(a.high, b.high))


def _test(relation: Callable[..., Formula]) -> Callable[..., Term]:
    return lambda *terms: Term(relation(*(term.formula for term in terms)))


_product = _monotone(operator.mul, operator.mul)
_ON_INTEGERS: dict[str, Callable[..., Term | None]] = {
    "add": _monotone(operator.add, operator.add),
    "subtract": _monotone(operator.sub, operator.sub),
    "multiply": _product,
    "minimum": _monotone(least, min),
    "maximum": _monotone(greatest, max),
    "negative": lambda a: Term(-a.formula, -a.high, -a.low),
    "invert": lambda a: Term(-1 - a.formula, -1 - a.high, -1 - a.low),
    "absolute": lambda a: Term(greatest(a.formula, -a.formula), 0, _magnitude(a)),
    "floor_divide": _quotient,
    "remainder": _remainder,
    "bitwise_and": _low_bits,
    "left_shift": _shifted(_product),
    "right_shift": _shifted(_quotient),
    "less": _test(operator.lt),
    "less_equal": _test(operator.le),
    "greater": _test(operator.gt),
    "greater_equal": _test(operator.ge),
}
_ON_BOOLEANS: dict[str, Callable[..., Term | None]] = {
    "bitwise_and": _test(z3.And),
    "bitwise_or": _test(z3.Or),
    "bitwise_xor": _test(z3.Xor),
    "invert": _test(z3.Not),
}
_ON_BOTH: dict[str, Callable[..., Term | None]] = {
    "equal": _test(operator.eq),
    "not_equal": _test(operator.ne),
    "where": _chosen,
    "cast": lambda a: a,
    "broadcast": lambda a: a,
}
MODELLED = frozenset({*_ON_INTEGERS, *_ON_BOOLEANS, *_ON_BOTH})


def apply(op: str, operands: Sequence[Term], dtype: DType) -> Term | None:
    """None if there is no formula for the op on these operands."""
    table = _ON_BOOLEANS if z3.is_bool(operands[-1].formula) else _ON_INTEGERS
    rule = table.get(op) or _ON_BOTH.get(op)
    result = rule(*operands) if rule else None
    return converted(result, dtype) if result else None
