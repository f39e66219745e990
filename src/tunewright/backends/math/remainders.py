"""The exact remainder of floats, and floor division by NumPy's steps."""

from __future__ import annotations

import math

from tunewright.backends.math.floats import ldexp, split, upper_half
from tunewright.backends.math.lanes import (
    Lanes,
    Lowering,
    Slots,
    at_least,
    fma,
    iterate,
    where,
)


def _quotient_bits(x: Lanes) -> int:
    """How long a quotient `_step` takes."""
    return x.format.fraction if x.has_fma else x.format.fraction // 2


def _step(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """For positive a and b, the remainder and the quotient. A short quotient makes it exact."""
    if a.keeps_subnormals:
        return _unscaled_step(a, b)
    # The last bits of a tiny divisor are subnormal, and the remainder depends on them.
    tiny, scale = b < a.format.smallest_normal * a.format.rounder, 2.0 ** (a.format.fraction + 1)
    rest, quotient = _unscaled_step(where(tiny, a * scale, a), where(tiny, b * scale, b))
    return where(tiny, rest * (1 / scale), rest), quotient


def _unscaled_step(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    quotient = (a / b).function("trunc")
    if a.has_fma:
        rest = fma(-quotient, b, a)
    else:
        high = upper_half(b)
        rest = a - quotient * high - quotient * (b - high)
    # The division may have rounded up to the next whole number.
    return where(a < b, a, where(rest < 0, rest + b, rest)), quotient


def _long_division(dividend: Lanes, divisor: Lanes) -> Lanes:
    """The remainder for any quotient."""
    usable = (divisor > 0) & (dividend < math.inf)
    lowest = split(divisor, 1)[1] + (_quotient_bits(dividend) - 1)

    def shorten(rest: Lanes) -> list[Lanes]:
        multiple = ldexp(divisor, at_least(split(rest, 1)[1] - lowest, 0))
        return [where(rest >= divisor, _step(rest, multiple)[0], rest)]

    start = where(usable, dividend, math.nan)
    return iterate([start], lambda rest: rest >= divisor, shorten)[0]


def _fmod(x: Lanes, y: Lanes) -> Lanes:
    a, b = abs(x), abs(y)
    rest, quotient = _step(a, b)
    slots = Slots(rest)
    # A zero divisor has given NaN already, and is common in masked lanes.
    with ((quotient >= 2.0 ** _quotient_bits(x)) & (b > 0)).rarely():
        slots.set(a.call("long_remainder", _long_division, b))
    return slots.get()[0].function("copysign", x)


def _opposes(rest: Lanes, divisor: Lanes) -> Lanes:
    return rest.differs(0) & ((rest < 0) ^ (divisor < 0))


def _remainder(x: Lanes, y: Lanes) -> Lanes:
    rest = _fmod(x, y)
    return where(_opposes(rest, y), rest + y, rest).function("copysign", y)


def _floor_divide(x: Lanes, y: Lanes) -> Lanes:
    rest = _fmod(x, y)
    near = (x - rest) / y
    near = where(_opposes(rest, y), near - 1, near)
    whole = near.function("floor")
    whole = where(near - whole > 0.5, whole + 1, whole)
    plain = x / y
    return where(y.equals(0), plain, whole.function("copysign", plain))


LOWERINGS: dict[str, Lowering] = {
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
}
