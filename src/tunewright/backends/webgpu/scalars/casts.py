"""Conversions between dtypes, as NumPy's `astype` makes them on x86-64."""

from __future__ import annotations

from tunewright.backends.math import halves
from tunewright.backends.math.lanes import Lanes, where
from tunewright.backends.webgpu.scalars.lanes import Scalar
from tunewright.backends.webgpu.scalars.literals import register_type
from tunewright.ir.dtypes import FLOAT32, DType, is_half


def wrapped(x: Scalar, dtype: DType) -> Scalar:
    """The low bits of a 32-bit integer, as a narrower dtype is held. Wider ones pass through."""
    spare = 32 - 8 * dtype.itemsize
    if spare <= 0 or dtype.kind == "b":
        return x
    if dtype.kind == "i":
        return x.compute("i32", f"({{}} << {spare}u) >> {spare}u")
    return x & (1 << 32 - spare) - 1


def convert(x: Scalar, source: DType, result: DType) -> Lanes:
    if is_half(source):
        widen = halves.from_bfloat16 if source.name == "bfloat16" else halves.from_float16
        return convert(x.constant(0, "f32").like(widen(x)), FLOAT32, result)
    if is_half(result):
        narrow = halves.to_bfloat16 if result.name == "bfloat16" else halves.to_float16
        return narrow(_before_halving(x, source))
    type = register_type(result)
    if result.kind == "b":
        return x.differs(0)
    if source.kind == "f" and result.kind != "f":
        x = _truncate(x, result)
    elif x.width < 8 * result.itemsize and source.kind in "iu" and result.kind in "iu":
        x = x.convert(f"{source.kind}{type[1:]}")  # The source's sign decides how it extends.
    holds_all = source.kind == "b" or (
        source.itemsize < result.itemsize and source.kind in ("u", result.kind)
    )
    return x.convert(type) if holds_all else wrapped(x.convert(type), result)


def _truncate(x: Scalar, result: DType) -> Scalar:
    """An integer of at least 32 bits. NaN and overflow give the least one, not WGSL's nearest."""
    width = max(32, 8 * result.itemsize)
    half = 2.0 ** (width - 1)

    def signed(x: Scalar) -> Scalar:
        return where(abs(x) < half, x, -half).convert(f"i{width}")

    if result.kind == "i" or result.itemsize < 4:
        return signed(x)
    upper = x >= half
    low = signed(where(upper, x - half, x))
    return where(upper, low ^ half, low)


def _before_halving(x: Scalar, source: DType) -> Lanes:
    """A float32 that rounds to the same half as x does."""
    if source.kind == "f":
        return halves.rounded_to_odd(x) if x.width == 64 else x
    if source.itemsize < 4:
        return x.to_float(32)
    # Bits far below a half's last one only matter if any is set, so they fold into one. That
    # leaves at most 24, which convert exactly.
    size = abs(x).as_unsigned()
    for length in range(24, x.width, 14):
        below = (1 << length - 10) - 1
        size = where(size >= 1 << length, (size | (size & below) + below) & ~below, size)
    magnitude = size.to_float(32)
    return where(x < 0, -magnitude, magnitude) if x.signed else magnitude
