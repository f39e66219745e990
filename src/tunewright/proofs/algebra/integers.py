"""NumPy's ops on integers and bools, as bit vectors. They wrap, and dividing by zero gives zero."""

from __future__ import annotations

import operator
from collections.abc import Callable

import z3

from tunewright.proofs.algebra.terms import NoMeaning, Term

Meanings = dict[str, Callable[..., Term]]

_EUCLID_STEPS = 12
"""Enough for eight bits, where 144 and 233 take the most."""


def _or_zero(divide: Callable[[Term, Term], Term]) -> Callable[[Term, Term], Term]:
    return lambda a, b: z3.If(b == 0, b, divide(a, b))


def _floored(a: Term, b: Term) -> Term:
    inexact_and_negative = z3.And(z3.SRem(a, b) != 0, (a < 0) != (b < 0))
    return z3.If(inexact_and_negative, a / b - 1, a / b)


def _absolute(x: Term) -> Term:
    return z3.If(x < 0, -x, x)


def _ones(x: Term) -> Term:
    return sum(z3.ZeroExt(x.size() - 1, z3.Extract(n, n, x)) for n in range(x.size()))


def _power(base: Term, exponent: Term) -> Term:
    """NumPy refuses a negative exponent; in a kernel it counts as its unsigned bits."""
    result = z3.BitVecVal(1, base.size())
    known = z3.is_bv_value(exponent)
    for n in range(exponent.as_long().bit_length() if known else exponent.size()):
        result = z3.If(z3.Extract(n, n, exponent) == 1, result * base, result)
        base = base * base
    return result


def _gcd(a: Term, b: Term) -> Term:
    if a.size() > 8:
        raise NoMeaning("Euclid's algorithm is written out for eight bits only")
    for _ in range(_EUCLID_STEPS):
        a, b = z3.If(b == 0, a, b), z3.If(b == 0, b, z3.URem(a, b))
    return a


def _multiply_high(a: Term, b: Term) -> Term:
    width = a.size()
    return z3.Extract(2 * width - 1, width, z3.ZeroExt(width, a) * z3.ZeroExt(width, b))


def _ordered_by(less: Callable[[Term, Term], Term]) -> Meanings:
    return {
        "equal": operator.eq,
        "not_equal": operator.ne,
        "less": less,
        "greater": lambda a, b: less(b, a),
        "less_equal": lambda a, b: z3.Not(less(b, a)),
        "greater_equal": lambda a, b: z3.Not(less(a, b)),
        "maximum": lambda a, b: z3.If(less(a, b), b, a),
        "minimum": lambda a, b: z3.If(less(a, b), a, b),
        "where": z3.If,
    }


# In the theory, as in NumPy, a count is unsigned, and one past the width shifts everything out.
_EITHER_SIGN: Meanings = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "power": _power,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": operator.lshift,
}

SIGNED: Meanings = {
    **_EITHER_SIGN,
    **_ordered_by(operator.lt),
    "absolute": _absolute,
    "sign": lambda x: z3.If(x > 0, 1, z3.If(x < 0, -1, x)),
    "floor_divide": _or_zero(_floored),
    "remainder": _or_zero(operator.mod),
    "fmod": _or_zero(z3.SRem),
    "gcd": lambda a, b: _gcd(_absolute(a), _absolute(b)),
    "right_shift": operator.rshift,
    "bitwise_count": lambda x: _ones(_absolute(x)),
}

UNSIGNED: Meanings = {
    **_EITHER_SIGN,
    **_ordered_by(z3.ULT),
    "absolute": lambda x: x,
    "sign": lambda x: z3.If(x == 0, x, 1),
    "floor_divide": _or_zero(z3.UDiv),
    "remainder": _or_zero(z3.URem),
    "fmod": _or_zero(z3.URem),
    "gcd": _gcd,
    "right_shift": z3.LShR,
    "bitwise_count": _ones,
    "multiply_high": _multiply_high,
}

BOOLS: Meanings = {
    **_ordered_by(lambda a, b: z3.And(z3.Not(a), b)),
    "bitwise_and": z3.And,
    "bitwise_or": z3.Or,
    "bitwise_xor": z3.Xor,
    "invert": z3.Not,
}
