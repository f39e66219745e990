"""Payne and Hanek's exact reduction of huge angles, in integers no wider than the float."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING

from tunewright.backends.math import coefficients
from tunewright.backends.math.floats import flip_sign, from_exponent_field, sign_of
from tunewright.backends.math.lanes import Lanes, where
from tunewright.backends.webgpu.scalars.integers import multiply_high

if TYPE_CHECKING:
    from tunewright.backends.webgpu.scalars.lanes import Scalar


def reduce_huge(x: Scalar, *, halved: bool, shifted: bool) -> tuple[Lanes, Lanes]:
    width = x.width
    high, low = _turns(x)
    if halved:
        high, low = _shifted_left(high, low, 1), low << 1
    # Now the top bit is one step. Doubling drops the count and leaves a signed rest.
    eighth = 1 << width - 3
    if shifted:
        high = high + 2 * eighth
    count = (high + 2 * eighth) >> width - 1
    r = _to_angle(_shifted_left(high, low, 1), low << 1, halved=halved)
    if shifted:
        count = where(x.has_sign_bit(), count ^ 1, count)
    return where(abs(x) < math.inf, flip_sign(r, sign_of(x)), math.nan), count.as_bits()


def _shifted_left(high: Scalar, low: Scalar, count: Scalar | int) -> Scalar:
    """The upper word of two. Shifting in two steps allows a count of zero."""
    return high << count | (low >> 1) >> (high.width - 1 - count)


def _turns(x: Scalar) -> tuple[Scalar, Scalar]:
    """The fraction of |x| / (2 pi), in two words."""
    form, width = x.format, x.width
    bits = abs(x).as_unsigned()
    significand = bits & (1 << form.fraction) - 1 | 1 << form.fraction
    # Only three words of 1 / (2 pi) matter: those above make whole turns, those below next to
    # nothing. The table starts with a word of zeros, for angles that have a fraction.
    field = (bits >> form.fraction).function("maximum", form.bias)
    position = field + (width - form.bias - form.fraction)
    length = (form.bias + 1 - form.fraction) // width + 5
    scaled = coefficients.TURN << width * (length - 1) >> coefficients.TURN_BITS
    entries = (bits.like(scaled >> width * place).text for place in reversed(range(length)))
    table = x.routine.bind(f"array({', '.join(entries)})", "var")
    first = (position >> width.bit_length() - 1).convert("u32")
    words = [first.compute(bits.type, f"{table}[{{}} + {step}u]") for step in range(4)]
    offset = position & width - 1
    upper, middle, lower = (_shifted_left(high, low, offset) for high, low in pairwise(words))
    spill = multiply_high(significand, lower)
    low = significand * middle + spill
    high = significand * upper + multiply_high(significand, middle)
    return where(low < spill, high + 1, high), low


def _to_angle(high: Scalar, low: Scalar, *, halved: bool) -> Lanes:
    """A signed fraction of a step, in radians. No float is so near a step that `high` is empty."""
    width = high.width
    form, negative = high.format, high.as_bits() >> width - 1
    high, low = high ^ negative, low ^ negative
    zeros = form.bias + width - 1 - ((high | 1).to_float(width).as_unsigned() >> form.fraction)
    pi = high.like(coefficients.PI_TIMES_2_TO_61 << width >> 63)
    product = multiply_high(_shifted_left(high, low, zeros), pi).to_float(width)
    size = product * from_exponent_field(form.bias + 2 - width - halved - zeros)
    return flip_sign(size, negative & form.sign_bit)
