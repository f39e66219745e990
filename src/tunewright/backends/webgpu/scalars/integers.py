"""Integer division, high products and bit counts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tunewright.backends.math import integers
from tunewright.backends.math.lanes import Lowering, where

if TYPE_CHECKING:
    from tunewright.backends.webgpu.scalars.lanes import Scalar


def _quotient(a: Scalar, b: Scalar, *, floor: bool) -> Scalar:
    """a / b rounded down or toward zero, and arbitrary where b is zero.

    Only unsigned numbers are divided: drivers disagree on negative ones.
    """
    if b.known is not None and b.known > 0 and (floor or not a.signed):
        if int(b.known).bit_count() == 1:
            return a >> (int(b.known).bit_length() - 1)
        if not a.signed:
            return a / b
        negative = a >> (a.width - 1)
        return negative ^ ((a ^ negative).as_unsigned() / b)
    dividend, divisor = abs(a).as_unsigned(), abs(b).as_unsigned().function("maximum", 1)
    size = dividend / divisor
    if not a.signed:
        return size
    opposite = where(dividend.equals(size * divisor), -size, ~size) if floor else -size
    return a.like(where((a ^ b) < 0, opposite, size))


def _unless_zero(b: Scalar, result: Scalar) -> Scalar:
    return result if b.known else where(b.equals(0), 0, result)


def _remainder(a: Scalar, b: Scalar, *, floor: bool = False) -> Scalar:
    return _unless_zero(b, a - _quotient(a, b, floor=floor) * b)


def multiply_high(a: Scalar, b: Scalar) -> Scalar:
    """From four products of halves."""
    half = a.width // 2
    mask = (1 << half) - 1
    a_low, a_high, b_low, b_high = a & mask, a >> half, b & mask, b >> half
    middle = a_high * b_low + (a_low * b_low >> half)
    other = a_low * b_high + (middle & mask)
    return a_high * b_high + (middle >> half) + (other >> half)


def _bitwise_count(x: Scalar) -> Scalar:
    size = abs(x).as_unsigned()
    if x.width == 32:
        return size.compute("u32", "countOneBits({})")
    # Vulkan counts only 32 bits at a time.
    low, high = (_bitwise_count(word.convert("u32")) for word in (size, size >> 32))
    return (low + high).convert(x.type)


LOWERINGS: dict[str, Lowering] = {
    **integers.LOWERINGS,
    "floor_divide": lambda a, b: _unless_zero(b, _quotient(a, b, floor=True)),
    "remainder": lambda a, b: _remainder(a, b, floor=True),
    "fmod": _remainder,
    "gcd": lambda a, b: integers.gcd(a, b, _remainder),
    "multiply_high": multiply_high,
    "bitwise_count": _bitwise_count,
    "sign": lambda x: x.function("minimum", 1).function("maximum", -1 if x.signed else 0),
}
