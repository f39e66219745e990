"""NumPy's exactly rounded ops on floats, in the theory of IEEE 754."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import z3

from tunewright.proofs.algebra.terms import Term, bits_of, left_open

_NEAREST = z3.RNE()
_WIDE_EXPONENT = 15
"""With so many bits of exponent, no scaling up to `_FARTHEST` overflows or underflows."""
_FARTHEST = 2**12
"""Scaled by more than this power of two, every float becomes zero or infinite."""


def _like(x: Term, number: float) -> Term:
    return z3.FPVal(number, x.sort())


def _signbit(x: Term) -> Term:
    return z3.If(z3.fpIsNaN(x), left_open("sign", z3.BitVecSort(1), x) == 1, z3.fpIsNegative(x))


def _copysign(x: Term, sign: Term) -> Term:
    return z3.If(_signbit(sign), z3.fpNeg(z3.fpAbs(x)), z3.fpAbs(x))


def _sign(x: Term) -> Term:
    return z3.If(x > 0, _like(x, 1), z3.If(x < 0, _like(x, -1), z3.fpAbs(x)))


def _extreme(name: str, a: Term, b: Term) -> Term:
    """Which of two zeros wins depends on the processor."""
    first_wins = a > b if name in ("maximum", "fmax") else a < b
    zeros = z3.And(z3.fpIsZero(a), z3.fpIsZero(b))
    first_wins = z3.If(zeros, left_open(name, z3.BoolSort(), a, b), first_wins)
    nan = z3.fpIsNaN(b if name in ("fmax", "fmin") else a)
    return z3.If(z3.Or(nan, first_wins), a, b)


def _fma(a: Term, b: Term, c: Term) -> Term:
    """Whether the product is rounded depends on the device."""
    return z3.If(left_open("fused", z3.BoolSort(), a, b, c), z3.fpFMA(_NEAREST, a, b, c), a * b + c)


def _nextafter(x: Term, toward: Term) -> Term:
    bits = bits_of(z3.fpAbs(x))
    outward = z3.Or(z3.fpIsZero(x), (x < toward) == (x > 0))
    size = z3.fpBVToFP(z3.If(outward, bits + 1, bits - 1), x.sort())
    stepped = _copysign(size, z3.If(z3.fpIsZero(x), toward, x))
    either_nan = z3.Or(z3.fpIsNaN(x), z3.fpIsNaN(toward))
    return z3.If(either_nan, z3.fpNaN(x.sort()), z3.If(z3.fpEQ(x, toward), toward, stepped))


def _ldexp(x: Term, exponent: Term) -> Term:
    wide = z3.FPSort(_WIDE_EXPONENT, x.sbits())
    limit = _like(x, _FARTHEST)
    clipped = z3.If(exponent > limit, limit, z3.If(exponent < -limit, -limit, exponent))
    field = z3.fpToSBV(z3.RTZ(), clipped, z3.BitVecSort(_WIDE_EXPONENT))
    bias = 2 ** (_WIDE_EXPONENT - 1) - 1
    factor = z3.fpFP(z3.BitVecVal(0, 1), field + bias, z3.BitVecVal(0, x.sbits() - 1))
    scaled = z3.fpFPToFP(_NEAREST, z3.fpFPToFP(_NEAREST, x, wide) * factor, x.sort())
    return z3.If(z3.fpIsNaN(exponent), left_open("ldexp", x.sort(), x, exponent), scaled)


FLOATS: dict[str, Callable[..., Term]] = {
    "add": partial(z3.fpAdd, _NEAREST),
    "subtract": partial(z3.fpSub, _NEAREST),
    "multiply": partial(z3.fpMul, _NEAREST),
    "divide": partial(z3.fpDiv, _NEAREST),
    "sqrt": partial(z3.fpSqrt, _NEAREST),
    "fma": _fma,
    "negative": z3.fpNeg,
    "absolute": z3.fpAbs,
    "sign": _sign,
    **{name: partial(_extreme, name) for name in ("maximum", "minimum", "fmax", "fmin")},
    "equal": z3.fpEQ,
    "not_equal": z3.fpNEQ,
    "less": z3.fpLT,
    "less_equal": z3.fpLEQ,
    "greater": z3.fpGT,
    "greater_equal": z3.fpGEQ,
    "isnan": z3.fpIsNaN,
    "isinf": z3.fpIsInf,
    "isfinite": lambda x: z3.Not(z3.Or(z3.fpIsNaN(x), z3.fpIsInf(x))),
    "signbit": _signbit,
    "where": z3.If,
    "floor": partial(z3.fpRoundToIntegral, z3.RTN()),
    "ceil": partial(z3.fpRoundToIntegral, z3.RTP()),
    "trunc": partial(z3.fpRoundToIntegral, z3.RTZ()),
    "rint": partial(z3.fpRoundToIntegral, _NEAREST),
    "copysign": _copysign,
    "nextafter": _nextafter,
    "ldexp": _ldexp,
}
