"""Ops that are one operator of `Lanes`, or a few."""

from __future__ import annotations

import math
import operator

from tunewright.backends.math.lanes import Lanes, Lowering, where


def function(name: str) -> Lowering:
    return lambda first, *others: first.function(name, *others)


def _nextafter(x: Lanes, toward: Lanes) -> Lanes:
    bits = x.as_bits()
    stepped = where((x < toward) ^ x.has_sign_bit(), bits + 1, bits - 1).as_float()
    least = bits.like(1).as_float().function("copysign", toward)
    moved = where(x.equals(toward), toward, where(x.equals(0), least, stepped))
    return where(x.is_nan(toward), x + toward, moved)


LOWERINGS: dict[str, Lowering] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "equal": Lanes.equals,
    "not_equal": Lanes.differs,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "isnan": lambda x: x.is_nan(),
    "isinf": lambda x: abs(x).equals(math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
    "signbit": Lanes.has_sign_bit,
    "where": where,
    "nextafter": _nextafter,
    **{
        name: function(name)
        for name in ("sqrt", "maximum", "minimum", "floor", "ceil", "trunc", "rint", "copysign")
    },
}
