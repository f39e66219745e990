"""Ops of a few instructions: arithmetic, comparisons, extremes, signs and rounding."""

from __future__ import annotations

import math
import operator

from tunewright.backends.cpu.math.floats import ldexp
from tunewright.backends.cpu.math.lanes import Lanes, Lowering, at_least, at_most, where


def _replace_at_nan(extreme: Lanes, tested: Lanes, replacement: Lanes) -> Lanes:
    # Without the fence LLVM merges the two selects, and no longer sees a max instruction.
    return where(tested.is_nan(), replacement, extreme.intrinsic("arithmetic.fence"))


def _extreme(a: Lanes, b: Lanes, *, largest: bool) -> Lanes:
    """NaN wins. Of two zeros the result is NumPy's, which on x86 is the second."""
    if not a.type.is_float:
        return a.intrinsic(("s" if a.signed else "u") + ("max" if largest else "min"), b)
    if a.target.architecture == "aarch64":
        return a.intrinsic("maximum" if largest else "minimum", b)
    bound = at_least if largest else at_most
    if a.known is not None and not math.isnan(a.known):
        return bound(b, a)
    if b.known == 0:
        return where(a.compare("ugt" if largest else "ult", b), a, b)
    if b.known is not None and not math.isnan(b.known):
        return bound(a, b)
    return _replace_at_nan(bound(b, a), a, a)


def maximum(a: Lanes, b: Lanes) -> Lanes:
    return _extreme(a, b, largest=True)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    return _extreme(a, b, largest=False)


def _sign(x: Lanes) -> Lanes:
    if x.type.is_float:
        return where(x.compare("one", 0), x.like(1).intrinsic("copysign", x), abs(x))
    return maximum(minimum(x, x.like(1)), x.like(-1 if x.signed else 0))


def _nextafter(x: Lanes, toward: Lanes) -> Lanes:
    bits = x.as_bits()
    stepped = where((x < toward) ^ x.has_sign_bit(), bits + 1, bits - 1).as_float()
    least = bits.like(1).as_float().intrinsic("copysign", toward)
    moved = where(x.equals(toward), toward, where(x.equals(0), least, stepped))
    return where(x.compare("uno", toward), x + toward, moved)


def _intrinsic(name: str) -> Lowering:
    return lambda first, *others: first.intrinsic(name, *others)


LOWERINGS: dict[str, Lowering] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "sign": _sign,
    "fma": _intrinsic("fmuladd"),
    "sqrt": _intrinsic("sqrt"),
    "maximum": maximum,
    "minimum": minimum,
    "fmax": lambda a, b: _replace_at_nan(at_least(a, b), a, b),
    "fmin": lambda a, b: _replace_at_nan(at_most(a, b), a, b),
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
    "isnan": Lanes.is_nan,
    "isinf": lambda x: abs(x).equals(math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
    "signbit": Lanes.has_sign_bit,
    "where": where,
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "trunc": _intrinsic("trunc"),
    "rint": _intrinsic("roundeven"),
    "copysign": _intrinsic("copysign"),
    "nextafter": _nextafter,
    "ldexp": ldexp,
}
