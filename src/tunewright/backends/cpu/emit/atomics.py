"""Atomic updates of one element."""

from __future__ import annotations

from tunewright.backends.cpu.emit.frame import Frame, from_memory, to_memory
from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import I1, I64, PTR, Reg, Type
from tunewright.backends.cpu.math import lower_pointwise
from tunewright.ir.nodes import Store

_ORDERINGS = {
    "relaxed": ("monotonic", "monotonic"),
    "acquire": ("acquire", "acquire"),
    "release": ("release", "monotonic"),
    "acq_rel": ("acq_rel", "acquire"),
}
"""LLVM's names: for an update, and for a comparison that fails."""


def compare_and_swap(
    fn: Function, pointer: Reg, expected: Reg, value: Reg, ordering: str = "relaxed"
) -> tuple[Reg, Reg]:
    """What the element held, and whether it was replaced. Floats are compared bit for bit."""
    bits = value.type.as_integer()
    old, new = fn.bitcast(expected, bits), fn.bitcast(value, bits)
    orders = " ".join(_ORDERINGS[ordering])
    pair = fn.emit(Type(f"{{{bits}, i1}}"), f"cmpxchg {pointer}, {old}, {new} {orders}")
    found = fn.emit(bits, f"extractvalue {pair}, 0")
    return fn.bitcast(found, value.type), fn.emit(I1, f"extractvalue {pair}, 1")


def update_atomically(
    frame: Frame, store: Store, pointer: Reg, value: Reg, expected: Reg | None
) -> Reg:
    """Gives what the element held."""
    fn, op, dtype = frame.fn, store.atomic or "", store.array.dtype
    value, (order, _) = to_memory(fn, value), _ORDERINGS[store.ordering]
    if op == "call":
        return fn.call_pointer(fn.load(PTR, pointer, dtype.itemsize), I64, pointer, value)
    if op == "load":
        read = f"load atomic {value.type}, {pointer} {order}, align {dtype.itemsize}"
        return from_memory(fn, fn.emit(value.type, read), dtype)
    if op == "store":
        fn.do(f"store atomic {value}, {pointer} {order}, align {dtype.itemsize}")
        return from_memory(fn, value, dtype)
    if expected:
        found, _ = compare_and_swap(fn, pointer, to_memory(fn, expected), value, store.ordering)
        return from_memory(fn, found, dtype)
    sign = "u" if dtype.kind == "u" else ""
    native = {"exchange": "xchg", "add": "add", "maximum": f"{sign}max", "minimum": f"{sign}min"}
    if dtype.kind != "f" or op == "exchange":
        found = fn.emit(value.type, f"atomicrmw {native[op]} {pointer}, {value} {order}")
        return from_memory(fn, found, dtype)
    read = f"load atomic {value.type}, {pointer} monotonic, align {dtype.itemsize}"
    seen = fn.variable(fn.emit(value.type, read))
    with fn.repeat() as done:
        wanted = lower_pointwise(fn, frame.job.target, op, dtype, [seen.get(), value])
        found, swapped = compare_and_swap(fn, pointer, seen.get(), wanted, store.ordering)
        seen.set(found)
        fn.leave_unless(fn.invert(swapped), done)
    return seen.get()
