"""Writes a schedule's steps in order, with the control flow around them.

All the invocations of a team take the same path here, so a barrier may stand between any two steps.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from tunewright.backends.webgpu.emit.buffers import Buffers
from tunewright.backends.webgpu.emit.elements import Elements
from tunewright.backends.webgpu.emit.folds import Folds
from tunewright.backends.webgpu.emit.frame import Frame
from tunewright.backends.webgpu.emit.messages import emit_failure, emit_print
from tunewright.backends.webgpu.emit.nests import Nests
from tunewright.backends.webgpu.emit.products import Products
from tunewright.backends.webgpu.schedule.records import Fold, LoopStep, Nest, Step
from tunewright.ir.dtypes import BOOL, INT32
from tunewright.ir.nodes import Fail, Print, Span, Store, Value


class Steps:
    def __init__(self, frame: Frame, buffers: Buffers) -> None:
        self._frame, self._code, self._buffers = frame, frame.code, buffers
        self._elements = Elements(frame, buffers)
        self._nests = Nests(frame, buffers, self._elements)
        self._folds = Folds(frame, buffers, self._elements)
        self._products = Products(frame, buffers, self._elements, self._nests)

    def emit(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, LoopStep):
                self._loop(step)
                continue
            with self._frame.step():
                self._straight(step)
            for scalar in _scalars_left_by(step):
                self._share(scalar)
            if isinstance(step, Fail):
                return

    def _straight(self, step: Step) -> None:
        frame = self._frame
        match step:
            case Value():
                frame.names[step] = self._elements.compute(step, {})
            case Nest(product=product) if product:
                self._products.emit(step, product)
            case Nest():
                self._nests.emit(step)
            case Fold():
                self._folds.emit(step)
            case Fail():
                emit_failure(frame, step)
            case Print():
                emit_print(frame, self._elements, step)

    def _share(self, scalar: Value) -> None:
        frame = self._frame
        cell = self._buffers.cell(frame.schedule.homes[scalar])
        text = frame.barriers.uniform_load(cell) if frame.team > 1 else cell
        frame.names[scalar] = self._code.let("agreed", text)

    def _loop(self, step: LoopStep) -> None:
        frame, code, loop = self._frame, self._code, step.loop
        held = frame.widths.held
        carried = {
            carry: code.var(
                "carried",
                frame.type_of(carry.current),
                frame.scalar(carry.initial, held(carry.current)),
            )
            for carry in loop.carries
            if not carry.current.axes
        }
        frame.names |= {carry.current: name for carry, name in carried.items()}
        if loop.kind != "if":
            frame.barriers.flush()
        with ExitStack() as stack:
            stack.enter_context(frame.barriers.branch())
            if loop.condition:
                test = frame.scalar(loop.condition, BOOL)
                stack.enter_context(code.block(f"{loop.kind} {test}"))
            for span in loop.spans:
                stack.enter_context(self._tiles(span))
            # The next values may be made from each other's present ones.
            frame.names |= {c.current: code.let("present", name) for c, name in carried.items()}
            self.emit(step.body)
            if not any(isinstance(each, Fail) for each in step.body):
                for carry, name in carried.items():
                    code.line(f"{name} = {frame.scalar(carry.following, held(carry.current))};")
                if loop.kind != "if":
                    frame.barriers.flush()
        frame.names |= {carry.final: name for carry, name in carried.items()}

    @contextmanager
    def _tiles(self, span: Span) -> Iterator[None]:
        """The counter goes up by each tile's length, so that it never passes the end."""
        frame, code, dtype = self._frame, self._code, self._frame.widths.held(span.start)
        begin, end = frame.scalar(span.begin, dtype), frame.scalar(span.end, dtype)
        start = code.name(span.axis.name)
        length = frame.scalars.cast(tile_length(frame, span, start), INT32, dtype)
        with code.block(f"for (var {start} = {begin}; {start} < {end}; {start} += {length})"):
            enter_tile(frame, span, start)
            yield


def tile_length(frame: Frame, span: Span, start: str) -> str:
    """As an i32. What is left of the range is unsigned, since it may be twice as long as any."""
    if span.axis.static is not None:
        return frame.scalars.literal(np.int32(span.axis.static))
    dtype = frame.widths.held(span.start)
    unsigned = f"u{8 * dtype.itemsize}"
    left = f"bitcast<{unsigned}>({frame.scalar(span.end, dtype)} - {start})"
    return f"i32(min({left}, {unsigned}({span.size})))"


def enter_tile(frame: Frame, span: Span, start: str) -> None:
    frame.names[span.start] = start
    if span.axis.static is None:
        length = tile_length(frame, span, start)
        frame.names[span.axis.length] = frame.code.let(f"{span.axis.name} length", length)


def _scalars_left_by(step: Step) -> list[Value]:
    """Those that one invocation has put in their homes."""
    left: list[Value | None] = []
    if isinstance(step, Fold):
        left = [step.value]
    elif isinstance(step, Nest):
        left = [step.defines, *(o.previous for o in step.outputs if isinstance(o, Store))]
    return [value for value in left if value and not value.axes]
