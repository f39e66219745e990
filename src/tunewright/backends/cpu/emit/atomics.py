"""Atomic updates of one element. They order nothing but themselves."""

from __future__ import annotations

from tunewright.backends.cpu.emit.frame import Frame, from_memory, to_memory
from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import I1, Reg, Type
from tunewright.backends.cpu.math import lower_pointwise
from tunewright.ir.dtypes import DType


def compare_and_swap(fn: Function, pointer: Reg, expected: Reg, value: Reg) -> tuple[Reg, Reg]:
    """What the element held, and whether it was replaced. Floats are compared bit for bit."""
    bits = value.type.as_integer()
    old, new = fn.bitcast(expected, bits), fn.bitcast(value, bits)
    pair = fn.emit(Type(f"{{{bits}, i1}}"), f"cmpxchg {pointer}, {old}, {new} monotonic monotonic")
    found = fn.emit(bits, f"extractvalue {pair}, 0")
    return fn.bitcast(found, value.type), fn.emit(I1, f"extractvalue {pair}, 1")


def update_atomically(
    frame: Frame, op: str, dtype: DType, pointer: Reg, value: Reg, expected: Reg | None
) -> Reg:
    """Gives what the element held."""
    fn = frame.fn
    value = to_memory(fn, value)
    if expected:
        found, _ = compare_and_swap(fn, pointer, to_memory(fn, expected), value)
        return from_memory(fn, found, dtype)
    sign = "u" if dtype.kind == "u" else ""
    native = {"exchange": "xchg", "add": "add", "maximum": f"{sign}max", "minimum": f"{sign}min"}
    if dtype.kind != "f" or op == "exchange":
        found = fn.emit(value.type, f"atomicrmw {native[op]} {pointer}, {value} monotonic")
        return from_memory(fn, found, dtype)
    read = f"load atomic {value.type}, {pointer} monotonic, align {dtype.itemsize}"
    seen = fn.variable(fn.emit(value.type, read))
    with fn.repeat() as done:
        wanted = lower_pointwise(fn, frame.job.target, op, dtype, [seen.get(), value])
        found, swapped = compare_and_swap(fn, pointer, seen.get(), wanted)
        seen.set(found)
        fn.leave_unless(fn.invert(swapped), done)
    return seen.get()
