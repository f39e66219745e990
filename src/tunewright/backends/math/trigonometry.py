"""sin, cos, tan and their inverses."""

from __future__ import annotations

import math
from functools import partial

from tunewright.backends.math import coefficients
from tunewright.backends.math.floats import flip_sign, nearest_whole, sign_of
from tunewright.backends.math.lanes import (
    Coefficients,
    Lanes,
    Lowering,
    Slots,
    at_least,
    at_most,
    clamp,
    fma,
    polynomial,
    where,
)

_LIMITS = {32: 2.0**20, 64: 2.0**40}
"""The largest angles that the parts of pi reduce well."""
_UNFUSED_LIMITS = {32: 2.0**10, 64: 2.0**22}


def _reduce_modest(x: Lanes, *, halved: bool, shifted: bool) -> tuple[Lanes, Lanes]:
    share = 0.5 if halved else 1
    if shifted:
        n, count = nearest_whole(fma(x, 1 / (share * math.pi), 0.5), 1)
        n = n - 0.5
    else:
        n, count = nearest_whole(x, 1 / (share * math.pi))
    parts = coefficients.PI_PARTS if x.has_fma else coefficients.PI_SHORT_PARTS
    for part in parts[x.width]:
        x = fma(n, -share * part, x)
    return x, count


def _reduce(x: Lanes, *, halved: bool = False, shifted: bool = False) -> tuple[Lanes, Lanes]:
    """r and n's parity as a sign bit, where x = n * step + r and |r| <= step / 2.

    The step is pi, or pi / 2 if `halved`. `shifted` first adds half a step to x.
    """
    modest = partial(_reduce_modest, halved=halved, shifted=shifted)
    limit = (_LIMITS if x.has_fma else _UNFUSED_LIMITS)[x.width]
    if x.width == 32 and not x.has_fma and (widened := x.in_float64(modest)):
        (r, count), limit = widened, _LIMITS[32]
    else:
        r, count = modest(x)
    huge = abs(x) > limit
    slots = Slots(r, count)
    with huge.rarely():
        exact, exact_count = x.reduce_huge_angle(halved=halved, shifted=shifted)
        slots.set(where(huge, exact, r), where(huge, exact_count, count))
    r, count = slots.get()
    return r, count << (x.width - 1)


def _sine(r: Lanes, sign: Lanes) -> Lanes:
    square, signed = r * r, flip_sign(r, sign)
    # Adding zero keeps the sign of sin(-0).
    value = fma(fma(polynomial(square, coefficients.SIN), square, 0), signed, signed)
    # A rounding past 1 would become NaN in a later arccos or sqrt(1 - x * x).
    return clamp(value, -1, 1)


def _tan(x: Lanes) -> Lanes:
    r, odd = _reduce(x, halved=True)
    square = r * r
    r_cot_r = fma(polynomial(square, coefficients.COT), square, 1)
    return where(odd < 0, -r_cot_r, r) / where(odd < 0, r, r_cot_r)


def _odd_series(x: Lanes, square: Lanes, series: Coefficients) -> Lanes:
    return fma(polynomial(square, series), x * square, x)


def _arcsin_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """Whether |x| < 1/2, and there arcsin |x|; elsewhere half of arccos |x|."""
    a = abs(x)
    small = a < 0.5
    square = at_most(a * a, fma(a, -0.5, 0.5))
    return small, _odd_series(where(small, a, square.function("sqrt")), square, coefficients.ASIN)


def _arcsin(x: Lanes) -> Lanes:
    small, angle = _arcsin_parts(x)
    return flip_sign(where(small, angle, fma(angle, -2, math.pi / 2)), sign_of(x))


def _arccos(x: Lanes) -> Lanes:
    small, angle = _arcsin_parts(x)
    angle = flip_sign(angle, sign_of(x))
    return where(small, math.pi / 2 - angle, fma(angle, 2, where(x < 0, x.like(math.pi), 0)))


def _first_quadrant(ratio: Lanes, steep: Lanes) -> Lanes:
    """The angle whose tangent, or cotangent where `steep`, is the ratio in [0, 1]."""
    angle = _odd_series(ratio, ratio * ratio, coefficients.ATAN)
    return where(steep, math.pi / 2 - angle, angle)


def _arctan(x: Lanes) -> Lanes:
    a = abs(x)
    return flip_sign(_first_quadrant(at_most(a, 1 / a), a > 1), sign_of(x))


def _arctan2(y: Lanes, x: Lanes) -> Lanes:
    rise, run = abs(y), abs(x)
    # Between them, these two pass on a NaN from either operand.
    ratio = at_most(rise, run) / at_least(run, rise)
    ratio = where(rise.equals(run), where(run.equals(0), 0, x.like(1)), ratio)
    angle = _first_quadrant(ratio, rise > run)
    return flip_sign(where(x.has_sign_bit(), math.pi - angle, angle), sign_of(y))


LOWERINGS: dict[str, Lowering] = {
    "sin": lambda x: _sine(*_reduce(x)),
    "cos": lambda x: _sine(*_reduce(x, shifted=True)),
    "tan": _tan,
    "arcsin": _arcsin,
    "arccos": _arccos,
    "arctan": _arctan,
    "arctan2": _arctan2,
}
