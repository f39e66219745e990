"""Failures and prints. One invocation reports for its team."""

from __future__ import annotations

from functools import reduce

from tunewright.backends.webgpu.emit.code import scaled, summed
from tunewright.backends.webgpu.emit.elements import Elements
from tunewright.backends.webgpu.emit.frame import Frame
from tunewright.backends.webgpu.emit.loops import visit
from tunewright.backends.webgpu.schedule.records import Spread
from tunewright.ir.dtypes import INT32, DType
from tunewright.ir.nodes import Fail, Print


def emit_failure(frame: Frame, failure: Fail) -> None:
    """The whole team is here and leaves together, so none is left waiting at a barrier."""
    dtypes = [frame.widths.held(operand) for operand in failure.operands]
    operands = [(frame.scalar(o, d), d) for o, d in zip(failure.operands, dtypes, strict=True)]
    with visit(frame, Spread({}), frame.team):
        frame.code.line(frame.interface.fail(frame.job.phase.messages[failure], operands))
    frame.code.line(frame.interface.epilogue())
    frame.code.line("return;")


def emit_print(frame: Frame, elements: Elements, message: Print) -> None:
    code, interface = frame.code, frame.interface

    def put(text: str, dtype: DType) -> None:
        code.line(interface.print_item(cursor, text, dtype))
        code.line(f"{cursor} += 2;")

    shapes = [[frame.length(axis) for axis in operand.axes] for operand in message.operands]
    items = summed(*(summed(len(shape), reduce(scaled, shape or ["1"])) for shape in shapes))
    with visit(frame, Spread({}), frame.team):
        start = interface.reserve_print(frame.job.phase.messages[message], scaled(items, 2))
        cursor = code.var("cursor", "i32", start)
        for operand, shape in zip(message.operands, shapes, strict=True):
            for length in shape:
                put(length, INT32)
            with visit(frame, Spread(dict.fromkeys(operand.axes, 1)), 1) as (at,):
                dtype = frame.widths.held(operand)
                put(elements.get(operand, at, dtype), dtype)
