"""exp and the functions built on its reduction, x = n * ln 2 + r."""

from __future__ import annotations

import math

from tunewright.backends.math import coefficients
from tunewright.backends.math.floats import (
    flip_sign,
    from_exponent_field,
    nearest_whole,
    sign_of,
)
from tunewright.backends.math.lanes import (
    Format,
    Lanes,
    Lowering,
    at_most,
    clamp,
    fma,
    polynomial,
    where,
)

LN2 = math.log(2)
LOG2_E = 1 / LN2


def _exponent_range(form: Format) -> tuple[int, float]:
    """The exponents that `_scale` takes. 2**x is zero at the first and infinite at the second."""
    return -form.bias - form.fraction - 1, form.bias + 1.25


def _scale(x: Lanes, field: Lanes, negative: Lanes) -> Lanes:
    """x * 2**n, where the low bits of field hold n + 2 * bias and `negative` tells n's sign.

    2**n is applied as two factors, to reach the subnormals and infinity. At the lowest n one factor
    is exactly zero, so that exp(-inf) raises no underflow, which some processors are slow at.
    """
    last = where(negative, x.like(2.0 ** -(x.format.fraction + 1)), 2)
    return x * ((field << x.format.fraction) - last.as_bits()).as_float() * last


def _remove_ln2(x: Lanes, n: Lanes) -> Lanes:
    high, low = coefficients.LN2_PARTS[x.width]
    return fma(n, -low, fma(n, -high, x))


def _expm1_near_zero(r: Lanes) -> Lanes:
    return fma(polynomial(r, coefficients.EXPM1), r * r, r)


def _exp(x: Lanes) -> Lanes:
    lowest, highest = _exponent_range(x.format)
    x = clamp(x, lowest * LN2, highest * LN2)
    n, field = nearest_whole(x, LOG2_E, 2 * x.format.bias)
    r = _remove_ln2(x, n)
    significand = fma(polynomial(r, coefficients.EXP), r, 1)
    scaled = significand.scaled(n, lambda: n.differs(lowest))
    return _scale(significand, field, x.has_sign_bit()) if scaled is None else scaled


def exp_of_sum(high: Lanes, low: Lanes, *, binary: bool = False) -> Lanes:
    """exp, or exp2 if `binary`, of high + low, to about 1 ULP.

    `low` is small, or anything at all where `high` is out of range.
    """
    lowest, highest = _exponent_range(high.format)
    step = 1 if binary else LN2
    x = clamp(high, lowest * step, highest * step)
    n, field = nearest_whole(x, 1 / step, 2 * x.format.bias)
    low = where(x.equals(high), low, 0)
    r = (x - n + low) * LN2 if binary else _remove_ln2(x, n) + low
    return _scale(_expm1_near_zero(r) + 1, field, x.has_sign_bit())


def _exp2(x: Lanes) -> Lanes:
    x = clamp(x, *_exponent_range(x.format))
    n, field = nearest_whole(x, 1, 2 * x.format.bias)
    r = x - n
    return _scale(fma(polynomial(r, coefficients.EXP2), r, 1), field, x.has_sign_bit())


def _expm1_parts(x: Lanes, shift: int) -> tuple[Lanes, Lanes]:
    """s and w with exp(x) = 2**shift * s * (1 + w). The shift keeps s finite."""
    n, field = nearest_whole(x, LOG2_E, x.format.bias - shift)
    return from_exponent_field(field), _expm1_near_zero(_remove_ln2(x, n))


def _expm1(x: Lanes) -> Lanes:
    form = x.format
    s, w = _expm1_parts(clamp(x, -form.fraction, _exponent_range(form)[1] * LN2), 1)
    return where(abs(x) < 2.0 ** -(form.fraction + 1), x, fma(s, w, s - 0.5) * 2)


def _hyperbolic_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    return _expm1_parts(at_most(abs(x), (x.format.bias + 2.25) * LN2), 2)


def _sinh(x: Lanes) -> Lanes:
    s, w = _hyperbolic_parts(x)
    # With t = expm1(|x|), 2 sinh |x| = t + t / (t + 1), in which nothing cancels.
    quarter = fma(s, w, s - 0.25)
    bounded = at_most(quarter, 2.0**60)
    magnitude = fma(quarter, 2, bounded / fma(bounded, 2, 0.5))
    return where(abs(x) < 2.0**-x.format.fraction, x, flip_sign(magnitude, sign_of(x)))


def _cosh(x: Lanes) -> Lanes:
    s, w = _hyperbolic_parts(x)
    quarter = fma(s, w, s)
    return fma(quarter, 2, 0.125 / at_most(quarter, 2.0**60))


def _tanh(x: Lanes) -> Lanes:
    """One division, and fewer multiplications than a single rational function needs.

    With |x| = n * ln 2 / 2 + r, s = 2**n and d = r coth r - r, exp(2 |x|) is s (1 + 2r / d). So
    tanh |x| = t / (t + d), where t = s r + d (s - 1) / 2.
    """
    a = at_most(abs(x), (x.format.fraction + 5) * LN2 / 2)
    n, field = nearest_whole(a, 2 * LOG2_E, x.format.bias)
    r = fma(n, -LN2 / 2, a)
    square = r * r
    d = fma(polynomial(square, coefficients.COTH), square, -r) + 1
    s = from_exponent_field(field)
    t = fma(fma(s, 0.5, -0.5), d, s * r)
    return flip_sign(t / (t + d), sign_of(x))


def _erf(x: Lanes) -> Lanes:
    """1 - exp(-u), where u = -log erfc |x| is so smooth that one polynomial covers every x."""
    a = at_most(abs(x), 4.125 if x.width == 32 else 6.0)
    u = fma(polynomial(a, coefficients.ERF), a, a)
    n, field = nearest_whole(u, -LOG2_E, x.format.bias)
    s = from_exponent_field(field)
    return flip_sign(fma(-s, _expm1_near_zero(fma(n, -LN2, -u)), 1 - s), sign_of(x))


LOWERINGS: dict[str, Lowering] = {
    "exp": _exp,
    "exp2": _exp2,
    "expm1": _expm1,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "erf": _erf,
}
