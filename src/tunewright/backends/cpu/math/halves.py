"""Conversions of float16 and bfloat16, held as 16-bit integers. They round to nearest even."""

from __future__ import annotations

from tunewright.backends.cpu.llvm.types import F16, F32, I16, I32
from tunewright.backends.cpu.math.lanes import Vector
from tunewright.backends.math import halves
from tunewright.ir.dtypes import DType


def widen(bits: Vector, source: DType) -> Vector:
    """The same numbers as float32."""
    if source.name == "bfloat16":
        return bits.like(halves.from_bfloat16(bits.cast("zext", I32)))
    if _has_instructions(bits):
        return bits.holding(bits.fn.bitcast(bits.reg, bits.type.of(F16))).cast("fpext", F32)
    return bits.like(halves.from_float16(bits.cast("zext", I32)))


def narrow(x: Vector, result: DType) -> Vector:
    """The bits of the nearest half to a float32 or a float64."""
    single = x.like(halves.rounded_to_odd(x)) if x.width == 64 else x
    if result.name == "bfloat16":
        return x.like(halves.to_bfloat16(single)).cast("trunc", I16)
    if _has_instructions(x):
        return single.cast("fptrunc", F16).as_bits()
    return x.like(halves.to_float16(single)).cast("trunc", I16)


def _has_instructions(x: Vector) -> bool:
    return x.target.architecture == "aarch64" or "f16c" in x.target.features
