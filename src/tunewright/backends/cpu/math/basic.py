"""Ops of a few instructions: arithmetic, comparisons, extremes, signs and rounding."""

from __future__ import annotations

from tunewright.backends.cpu.math.lanes import Vector
from tunewright.backends.math import basic
from tunewright.backends.math.lanes import Lowering, at_least, at_most, where


def _sign(x: Vector) -> Vector:
    if x.type.is_float:
        return where(x.compare("one", 0), x.like(1).function("copysign", x), abs(x))
    return x.function("minimum", 1).function("maximum", -1 if x.signed else 0)


LOWERINGS: dict[str, Lowering] = {
    **basic.LOWERINGS,
    "sign": _sign,
    "fma": lambda a, b, c: a.intrinsic("fmuladd", b, c),
    "fmax": lambda a, b: at_least(a, b).replaced_at_nan(a, b),
    "fmin": lambda a, b: at_most(a, b).replaced_at_nan(a, b),
}
