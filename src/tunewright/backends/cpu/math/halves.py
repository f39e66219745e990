"""Conversions of float16 and bfloat16, held as 16-bit integers. They round to nearest even."""

from __future__ import annotations

from tunewright.backends.cpu.llvm.types import F16, F32, F64, I16, I32
from tunewright.backends.cpu.math.lanes import FORMATS, Lanes, where
from tunewright.ir.dtypes import DType

_bits_of = FORMATS[32].encode
_INFINITY = 0x7F800000
_DROPPED = 13
"""The fraction bits that float32 has and float16 lacks."""
_REBIAS = (127 - 15) << 23


def widen(bits: Lanes, source: DType) -> Lanes:
    """The same numbers as float32."""
    if source.name == "bfloat16":
        return (bits.cast("zext", I32) << 16).as_float()
    if _has_instructions(bits):
        return bits.holding(bits.fn.bitcast(bits.reg, bits.type.of(F16))).cast("fpext", F32)
    wide = bits.cast("zext", I32)
    size = wide & 0x7FFF
    normal = where(size >= 0x7C00, size << _DROPPED | _INFINITY, (size << _DROPPED) + _REBIAS)
    subnormal = (size.cast("sitofp", F32) * 2.0**-24).as_bits()
    return (where(size < 0x400, subnormal, normal) | (wide ^ size) << 16).as_float()


def narrow(x: Lanes, result: DType) -> Lanes:
    """The bits of the nearest half to a float32 or a float64."""
    single = _rounded_to_odd(x) if x.width == 64 else x
    if result.name == "bfloat16":
        return _to_bfloat16(single).cast("trunc", I16)
    if _has_instructions(x):
        return single.cast("fptrunc", F16).as_bits()
    return _to_float16(single).cast("trunc", I16)


def _has_instructions(x: Lanes) -> bool:
    return x.target.architecture == "aarch64" or "f16c" in x.target.features


def _without_low_bits(bits: Lanes, count: int) -> Lanes:
    """A tie goes to the even neighbour."""
    return (bits + ((bits >> count) & 1) + ((1 << count - 1) - 1)) >> count


def _to_bfloat16(x: Lanes) -> Lanes:
    bits = x.as_bits().as_unsigned()
    return where(x.is_nan(), bits >> 16 | 0x40, _without_low_bits(bits, 16))


def _to_float16(x: Lanes) -> Lanes:
    size = abs(x).as_bits()
    normal = _without_low_bits(size - _REBIAS, _DROPPED).intrinsic("smin", 0x7C00)
    # Beside 0.5, the last bit of a float32 is worth that of a subnormal float16.
    subnormal = (abs(x) + 0.5).as_bits() - _bits_of(0.5)
    finite = where(size < _bits_of(2.0**-14), subnormal, normal)
    return where(x.is_nan(), 0x7E00, finite) | (x.as_bits() >> 16 & 0x8000)


def _rounded_to_odd(x: Lanes) -> Lanes:
    """A float32 whose last bit tells that it is inexact, so that rounding it again is right."""
    nearest = x.cast("fptrunc", F32)
    back, bits = nearest.cast("fpext", F64), nearest.as_bits()
    toward_zero = where(abs(back) > abs(x), bits - 1, bits)
    return where(back.differs(x), toward_zero | 1, bits).as_float()
