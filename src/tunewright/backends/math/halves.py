"""Conversions of float16 and bfloat16 without instructions for them. They round to nearest even.

A half is held in the low bits of a 32-bit integer.
"""

from __future__ import annotations

from tunewright.backends.math.lanes import FORMATS, Lanes, where

_bits_of = FORMATS[32].encode
_INFINITY = 0x7F800000
_DROPPED = 13
"""The fraction bits that float32 has and float16 lacks."""
_REBIAS = (127 - 15) << 23


def from_bfloat16(bits: Lanes) -> Lanes:
    return (bits << 16).as_float()


def from_float16(bits: Lanes) -> Lanes:
    size = bits & 0x7FFF
    normal = where(size >= 0x7C00, size << _DROPPED | _INFINITY, (size << _DROPPED) + _REBIAS)
    subnormal = (size.as_bits().to_float(32) * 2.0**-24).as_bits()
    return (where(size < 0x400, subnormal, normal) | (bits ^ size) << 16).as_float()


def _without_low_bits(bits: Lanes, count: int) -> Lanes:
    """A tie goes to the even neighbour."""
    return (bits + ((bits >> count) & 1) + ((1 << count - 1) - 1)) >> count


def to_bfloat16(x: Lanes) -> Lanes:
    bits = x.as_bits().as_unsigned()
    return where(x.is_nan(), bits >> 16 | 0x40, _without_low_bits(bits, 16))


def to_float16(x: Lanes) -> Lanes:
    size = abs(x).as_bits()
    normal = _without_low_bits(size - _REBIAS, _DROPPED).function("minimum", 0x7C00)
    # Beside 0.5, the last bit of a float32 is worth that of a subnormal float16.
    subnormal = (abs(x) + 0.5).as_bits() - _bits_of(0.5)
    finite = where(size < _bits_of(2.0**-14), subnormal, normal)
    return where(x.is_nan(), 0x7E00, finite) | (x.as_bits() >> 16 & 0x8000)


def rounded_to_odd(x: Lanes) -> Lanes:
    """A float32 whose last bit tells that it is inexact, so that rounding it again is right."""
    nearest = x.to_float(32)
    back, bits = nearest.to_float(64), nearest.as_bits()
    toward_zero = where(abs(back) > abs(x), bits - 1, bits)
    return where(back.differs(x), toward_zero | 1, bits).as_float()
