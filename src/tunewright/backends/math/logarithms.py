"""log and the functions built on it."""

from __future__ import annotations

import math

from tunewright.backends.math import coefficients
from tunewright.backends.math.exponentials import LN2, LOG2_E, exp_of_sum
from tunewright.backends.math.floats import exact_sum, flip_sign, sign_of, split
from tunewright.backends.math.lanes import Lanes, Lowering, at_most, fma, polynomial, where

SQRT_HALF = math.sqrt(0.5)


def _log_series(f: Lanes) -> tuple[Lanes, Lanes]:
    """a and b with log(1 + f) = f + a * b, for 1 + f between sqrt(1/2) and sqrt(2)."""
    if f.width == 32:
        return f * f, polynomial(f, coefficients.LOG1P)
    # In float64 a division is cheaper than the dozen terms that it saves.
    s = f / (f + 2)
    square = s * s
    return s, fma(polynomial(square, coefficients.ATANH), square, -f)


def _with_special_cases(x: Lanes, logarithm: Lanes) -> Lanes:
    """Complete a logarithm that is right for positive, finite x."""
    logarithm = where(x.equals(0), -math.inf, where(x < math.inf, logarithm, x))
    return logarithm.nan_where(lambda: x < 0)


def _log(x: Lanes) -> Lanes:
    m, e = split(x, SQRT_HALF)
    f = m - 1
    return _with_special_cases(x, fma(*_log_series(f), fma(e, LN2, f)))


def _log_in_base(x: Lanes, base: int) -> Lanes:
    m, e = split(x, SQRT_HALF)
    f = m - 1
    natural = fma(*_log_series(f), f)
    if base == 2:
        return _with_special_cases(x, fma(natural, LOG2_E, e))
    # A second word of log10(2) makes the logarithms of powers of ten come out whole.
    high, low = coefficients.LOG10_2_PARTS[x.width]
    return _with_special_cases(x, fma(e, high, fma(natural, math.log10(math.e), e * low)))


def _log1p(x: Lanes, doublings: Lanes | None = None) -> Lanes:
    """log((1 + x) * 2**doublings). It may lose the sign of a zero."""
    total = x + 1
    m, e = split(total, SQRT_HALF, subnormals=False)
    # What rounding took from the sum is put back at the scale of m.
    unscale = (m.as_bits() - total.as_bits() + x.format.encode(1)).as_float()
    f = m - 1 + where(total < 2.0**x.format.fraction, (x - (total - 1)) * unscale, 0)
    if doublings is not None:
        e = e + doublings
    return _with_special_cases(total, fma(e, LN2, fma(*_log_series(f), f)))


def _is_large(x: Lanes) -> Lanes:
    """Whether x * x + 1 rounds to x * x."""
    return x > 2.0 ** (x.format.fraction // 2 + 2)


def _arcsinh(x: Lanes) -> Lanes:
    a = abs(x)
    large, square = _is_large(a), a * a
    excess = a + square / ((square + 1).function("sqrt") + 1)
    magnitude = _log1p(where(large, a - 1, excess), where(large, a.like(1), 0))
    return flip_sign(magnitude, sign_of(x))


def _arccosh(x: Lanes) -> Lanes:
    large, t = _is_large(x), x - 1
    excess = t + fma(t, t, t + t).function("sqrt")
    return where(x < 1, math.nan, _log1p(where(large, t, excess), where(large, x.like(1), 0)))


def _arctanh(x: Lanes) -> Lanes:
    a = abs(x)
    twice = a + a
    magnitude = _log1p(fma(twice, a / (1 - a), twice)) * 0.5
    return where(a > 1, math.nan, flip_sign(magnitude, sign_of(x)))


def _logaddexp(a: Lanes, b: Lanes, *, binary: bool) -> Lanes:
    larger = a.function("maximum", b)
    share = exp_of_sum(*exact_sum(at_most(a, b), -larger), binary=binary)
    total = fma(_log1p(share), LOG2_E if binary else 1, larger)
    # Equal infinities have no difference to take.
    return where(a.equals(b), a + (1 if binary else LN2), total)


LOWERINGS: dict[str, Lowering] = {
    "log": _log,
    "log2": lambda x: _log_in_base(x, 2),
    "log10": lambda x: _log_in_base(x, 10),
    "log1p": lambda x: where(x.equals(0), x, _log1p(x)),
    "arcsinh": _arcsinh,
    "arccosh": _arccosh,
    "arctanh": _arctanh,
    "logaddexp": lambda a, b: _logaddexp(a, b, binary=False),
    "logaddexp2": lambda a, b: _logaddexp(a, b, binary=True),
}
