"""Taking floats apart and putting them together, and arithmetic that keeps its rounding error."""

from __future__ import annotations

from tunewright.backends.math.lanes import Lanes, Value, clamp, fma, where


def sign_of(x: Lanes) -> Lanes:
    """The sign bit alone, as an integer."""
    return x.as_bits() & x.format.sign_bit


def flip_sign(x: Lanes, sign: Lanes) -> Lanes:
    return (x.as_bits() ^ sign).as_float()


def nearest_whole(x: Lanes, factor: float, offset: int = 0) -> tuple[Lanes, Lanes]:
    """x * factor rounded to a whole n, and an integer whose low bits are those of n + offset."""
    rounder = x.format.rounder + offset
    shifted = x + rounder if factor == 1 else fma(x, factor, rounder)
    return shifted - rounder, shifted.as_bits()


def from_exponent_field(field: Lanes) -> Lanes:
    """The power of two whose biased exponent is in the integer's low bits."""
    return (field << field.format.fraction).as_float()


def split(x: Lanes, least: float, *, subnormals: bool = True) -> tuple[Lanes, Lanes]:
    """m in [least, 2 * least) and a whole e with x = m * 2**e, for positive x and least <= 1.

    Any other x gives an m in the same range and a finite e.
    """
    form = x.format
    # A bias keeps the exponents of float64 positive: AVX2 has no signed shift or conversion for it.
    bias = 0 if x.width == 32 else 2 * form.bias
    origin = form.encode(least) - (bias << form.fraction)
    bits = x.as_bits() - origin
    if subnormals:
        raised = (x * 2.0**form.fraction).as_bits() - (origin + (form.fraction << form.fraction))
        bits = where(x < form.smallest_normal, raised, bits)
    significand = ((bits & ((1 << form.fraction) - 1)) + form.encode(least)).as_float()
    if x.width == 32:
        return significand, (bits >> form.fraction).to_float(32)
    field = (bits.as_unsigned() >> form.fraction) | form.encode(form.rounder)
    return significand, field.as_float() - (form.rounder + bias)


def ldexp(x: Lanes, exponent: Lanes) -> Lanes:
    """x * 2**exponent in three factors, of which only the first inexact one can matter."""
    form = x.format
    # A step down stops short of the subnormals by a whole significand, to round only once.
    lowest, highest = 2 - form.bias + form.fraction, form.bias
    rest = clamp(exponent, 3 * lowest, 3 * highest)
    steps = [clamp(rest, lowest, highest)]
    for _ in range(2):
        rest = rest - steps[-1]
        steps.append(clamp(rest, lowest, highest))
    for step in reversed(steps):
        x = x * from_exponent_field((step + (form.rounder + form.bias)).as_bits())
    return x


def upper_half(x: Lanes) -> Lanes:
    """x cut to half of its significand, so that the product of two such numbers is exact."""
    return (x.as_bits() & -(1 << (x.format.fraction + 2) // 2)).as_float()


def product_error(a: Lanes, b: Value, product: Lanes) -> Lanes:
    """a * b - product, for a product within a few ULP of the true one."""
    if a.has_fma:
        return fma(a, b, -product)
    b = a.like(b)
    a_high, b_high = upper_half(a), upper_half(b)
    a_low, b_low = a - a_high, b - b_high
    return a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def ordered_sum(larger: Lanes, smaller: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded sum and its error. `larger` may also be zero."""
    total = larger + smaller
    return total, larger - total + smaller


def exact_sum(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded sum and its error, whichever term is larger."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
