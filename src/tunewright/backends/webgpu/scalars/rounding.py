"""Correctly rounded quotients and square roots, from hardware that gives them only roughly.

WGSL allows 2.5 ULP in a quotient, and anything at all for a divisor near the ends of the range.
So the hardware only estimates the significand, and an integer remainder corrects it. The remainder
is small, which makes it exact even though the products that it comes from wrap.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from tunewright.backends.math.floats import flip_sign, sign_of
from tunewright.backends.math.lanes import Lanes, where

if TYPE_CHECKING:
    from tunewright.backends.webgpu.scalars.lanes import Scalar


def _parts(size: Scalar) -> tuple[Scalar, Scalar]:
    """The whole significand and the exponent field of a positive float's bits, normalised."""
    form = size.format
    subnormal = size < 1 << form.fraction
    bits = where(subnormal, size.to_float(form.width).as_bits(), size)
    field = (bits >> form.fraction) - where(subnormal, bits.like(form.bias + form.fraction - 1), 0)
    return bits & (1 << form.fraction) - 1 | 1 << form.fraction, field


def _nearest(x: Scalar) -> Scalar:
    return x.function("rint").convert(f"i{x.width}")


def divide(a: Scalar, b: Scalar) -> Lanes:
    form = a.format
    infinity = form.encode(math.inf)
    a_size, b_size = abs(a).as_bits(), abs(b).as_bits()
    (dividend, a_field), (divisor, b_field) = _parts(a_size), _parts(b_size)
    smaller = (dividend < divisor).convert(dividend.type)
    dividend, field = dividend << smaller, a_field - b_field - smaller + form.bias

    # One bit beyond the significand, and then one that tells whether any more follow.
    extra = form.fraction + 1
    reciprocal = a.like(1).rough("{} / {}", divisor.to_float(form.width))
    quotient = _nearest(dividend.to_float(form.width) * reciprocal * 2.0**extra)
    rest = (dividend << extra) - quotient * divisor
    correction = _nearest(rest.to_float(form.width) * reciprocal)
    quotient, rest = quotient + correction, rest - correction * divisor
    digits = (quotient << 1) + rest.function("minimum", 1).function("maximum", -1)

    dropped = (3 - field).function("maximum", 2).function("minimum", form.fraction + 4)
    significand = (
        digits + (digits >> dropped & 1) + (digits.like(1) << dropped - 1) - 1
    ) >> dropped
    exponent = (field - 1).function("maximum", 0) << form.fraction
    size = where(field > 2 * form.bias, infinity, exponent + significand)

    vanishes = a_size.equals(0) | b_size.equals(infinity)
    overflows = b_size.equals(0) | a_size.equals(infinity)
    size = where(vanishes, 0, where(overflows, infinity, size))
    value = flip_sign(size.as_float(), sign_of(a) ^ sign_of(b))
    return where(vanishes & overflows | a.is_nan(b), math.nan, value)


def sqrt(x: Scalar) -> Lanes:
    form, bits = x.format, x.as_bits()
    significand, field = _parts(bits)
    exponent = field - form.bias
    significand = significand << (exponent & 1)

    # One bit beyond the significand is enough, since no root lies halfway between two floats.
    extra = form.fraction + 2
    square = significand << extra
    estimate = (significand.to_float(form.width) * 2.0**extra).rough("sqrt({})")
    root = _nearest(estimate)
    root = root + _nearest(
        (square - root * root).to_float(form.width).rough("{} / {}", estimate * 2)
    )
    root = where(square - root * root < 0, root, root + 1) >> 1

    value = ((((exponent >> 1) + (form.bias - 1)) << form.fraction) + root).as_float()
    unchanged = (bits << 1).equals(0) | (bits >= form.encode(math.inf))
    return where(unchanged, x, where(bits < 0, math.nan, value))
