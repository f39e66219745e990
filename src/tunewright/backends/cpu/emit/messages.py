"""Failures and prints. `backends.cpu.host` is the other end of both."""

from __future__ import annotations

import json
from contextlib import ExitStack

from tunewright.backends.cpu.emit.addresses import Addresses
from tunewright.backends.cpu.emit.atomics import compare_and_swap
from tunewright.backends.cpu.emit.frame import FAULT_WORD, WORD, Frame
from tunewright.backends.cpu.emit.loops import Position
from tunewright.backends.cpu.emit.scratch import Scratch
from tunewright.backends.cpu.host import PRINT_SYMBOL
from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import I64, NULL, PTR, VOID, Reg, constant
from tunewright.backends.cpu.native.routines.plan import FLAG_WORD
from tunewright.ir.nodes import Fail, Print
from tunewright.support.digest import digest
from tunewright.support.errors import CompileError


def _description(fn: Function, *parts: object) -> Reg:
    """Every byte is escaped, so the user's text can be nothing but text."""
    data = json.dumps(parts).encode() + b"\0"
    escaped = "".join(f"\\{byte:02X}" for byte in data)
    definition = f'private constant [{len(data)} x i8] c"{escaped}"'
    return fn.module.define(f"text_{digest(data)[:16]}", definition)


def emit_fail(frame: Frame, fail: Fail) -> None:
    if len(fail.operands) >= FLAG_WORD:
        raise CompileError(
            f"the message {fail.texts[0]!r}... has {len(fail.operands)} run-time values, "
            f"and a kernel can report {FLAG_WORD - 1} at most"
        )
    fn, record = frame.fn, frame.word(FAULT_WORD, PTR)
    description = fn.cast("ptrtoint", _description(fn, fail.error, fail.texts), I64)
    _, first = compare_and_swap(fn, record, constant(0, I64), description)
    with fn.when(first):
        for number, operand in enumerate(fail.operands, 1):
            widen = "sext" if operand.dtype.kind == "i" else "zext"
            fn.store(fn.cast(widen, frame.scalar(operand), I64), fn.offset(record, WORD * number))
    frame.leave(constant(1, I64))


def emit_print(frame: Frame, scratch: Scratch, message: Print) -> None:
    fn = frame.fn

    def send(word: Reg) -> None:
        bits = fn.bitcast(word, word.type.as_integer())
        fn.call(PRINT_SYMBOL, VOID, NULL, fn.cast("zext", bits, I64))

    for value in message.operands:
        lengths = {axis: frame.scalar(axis.length) for axis in value.axes}
        for length in lengths.values():
            send(length)
        with ExitStack() as loops:
            point = {a: Position(loops.enter_context(fn.loop(0, n))) for a, n in lengths.items()}
            home = frame.job.schedule.homes.get(value)
            send(scratch.read(home, point, Addresses(fn)) if home else frame.scalar(value))
    operands = [(value.dtype.str, len(value.axes)) for value in message.operands]
    fn.call(PRINT_SYMBOL, VOID, _description(fn, message.texts, operands), constant(0, I64))
