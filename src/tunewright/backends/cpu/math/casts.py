"""Conversions between dtypes, as NumPy's `astype` makes them."""

from __future__ import annotations

from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import I1, I16, I32, I64, Reg, Type
from tunewright.backends.cpu.math import halves
from tunewright.backends.cpu.math.lanes import FLOAT_TYPES, Vector
from tunewright.backends.cpu.targets import Target
from tunewright.backends.math.lanes import where
from tunewright.ir.dtypes import FLOAT32, FLOAT64, DType, is_half


def register_type(dtype: DType) -> Type:
    """The type of one lane. A bool is an i1 in registers, though a byte in memory.

    A half is its bits: for LLVM's own half types, some targets call a run-time library.
    """
    if is_half(dtype):
        return I16
    if dtype.kind == "b":
        return I1
    bits = 8 * dtype.itemsize
    return FLOAT_TYPES[bits] if dtype.kind == "f" else Type(f"i{bits}")


def convert(fn: Function, target: Target, value: Reg, source: DType, result: DType) -> Reg:
    if source == result:
        return value
    x = Vector(fn, target, value, signed=source.kind == "i")
    if is_half(source):
        return convert(fn, target, halves.widen(x, source).reg, FLOAT32, result)
    if is_half(result):
        wide = FLOAT64 if source.kind in "iu" and source.itemsize >= 4 else FLOAT32
        if source.kind != "f":
            x = x.holding(convert(fn, target, value, source, wide))
        return halves.narrow(x, result).reg
    element = register_type(result)
    if result.kind == "b":
        return x.differs(0).reg
    if result.kind == "f":
        return x.to_float(element.bits).reg
    if source.kind == "f":
        return _truncate_float(x, result).cast("trunc", element).reg
    widen = "sext" if x.signed else "zext"
    return x.cast(widen if element.bits > x.width else "trunc", element).reg


def _truncate_float(x: Vector, result: DType) -> Vector:
    """An integer of at least 32 bits. Out of range, it is what the processor's conversion gives."""
    element = I64 if result.itemsize == 8 else I32
    unsigned = result.kind == "u" and result.itemsize >= 4
    if x.target.architecture == "aarch64":
        type = x.type.of(element)
        name = f"llvm.fpto{'u' if result.kind == 'u' else 's'}i.sat.{type.mangled}.{x.type.mangled}"
        return x.holding(x.fn.call(name, type, x.reg))
    half = 2.0 ** (element.bits - 1)
    if not unsigned:
        return _truncate_signed(x, element)
    upper = x >= half
    low = _truncate_signed(where(upper, x - half, x), element)
    return where(upper, low ^ half, low)


def _truncate_signed(x: Vector, element: Type) -> Vector:
    """x86 answers NaN and overflow with the least integer; LLVM would answer with poison."""
    if x.type.lanes == 1:
        single, wide = x.width == 32, "64" if element.bits == 64 else ""
        name = f"llvm.x86.{'sse.cvttss2si' if single else 'sse2.cvttsd2si'}{wide}"
        return x.holding(x.fn.call(name, element, x.fn.splat(x.reg, 128 // x.width)))
    half = 2.0 ** (element.bits - 1)
    return where(abs(x) < half, x, -half).cast("fptosi", element)
