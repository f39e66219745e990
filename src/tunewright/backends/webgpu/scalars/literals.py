"""WGSL's scalar types, and numbers spelled in them."""

from __future__ import annotations

import math

import numpy as np

from tunewright.backends.math.lanes import FORMATS
from tunewright.backends.webgpu.scalars.routines import Library
from tunewright.ir.dtypes import DType, is_half

_SUFFIXES = {"i32": "i", "u32": "u", "f32": "f", "i64": "li", "u64": "lu", "f64": "lf"}


def register_type(dtype: DType) -> str:
    """A narrow integer is held extended to 32 bits, and a half as its bits."""
    if is_half(dtype):
        return "u32"
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{max(32, 8 * dtype.itemsize)}"


def width_of(type: str) -> int:
    return 1 if type == "bool" else int(type[1:])


def held(number: float, type: str) -> float:
    """The number as that type holds it. Integers wrap."""
    if type == "bool":
        return bool(number)
    if type[0] == "f":
        with np.errstate(over="ignore"):
            return float(np.float32(number) if type == "f32" else number)
    size = 1 << width_of(type)
    least = -size // 2 if type[0] == "i" else 0
    return (int(number) - least) % size + least


def spell(number: float, type: str, library: Library) -> str:
    """An expression for a number that the type holds exactly."""
    if type == "bool":
        return "true" if number else "false"
    suffix, width = _SUFFIXES[type], width_of(type)
    if type[0] != "f":
        if number == -(1 << width - 1):  # The minus is an operator, and its operand must fit.
            return f"({number + 1}{suffix} - 1{suffix})"
        return f"({number}{suffix})" if number < 0 else f"{number}{suffix}"
    form = FORMATS[width]
    bits = form.encode(number)
    if bits and not form.smallest_normal <= abs(number) < math.inf:
        # A constant expression may not be infinite or NaN, and may lose a subnormal or a zero's
        # sign. A call is never a constant expression.
        body = [f"return bitcast<{type}>(bits);"]
        from_bits = library.define(f"{type}_from_bits", [f"bits: u{width}"], type, body)
        return f"{from_bits}({bits:#x}{_SUFFIXES[f'u{width}']})"
    digits = str(np.float32(number)) if width == 32 else repr(number)
    return f"({digits}{suffix})" if number < 0 else f"{digits}{suffix}"
