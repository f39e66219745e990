"""Writes a kernel's entry point, its statements, and a function for each parallel loop.

A parallel loop's function runs a range of groups: `i64 body(environment, begin, end, scratch)`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, reduce

from tunewright.backends.cpu.emit.frame import LAUNCHER_WORD, THREADS_WORD, WORD, Frame, Job
from tunewright.backends.cpu.emit.grid import Cut, cut_into_tiles, enter_tile
from tunewright.backends.cpu.emit.interrupts import (
    emit_look,
    flag_address,
    is_one_pass,
    is_open_ended,
    needs_look,
)
from tunewright.backends.cpu.emit.messages import emit_fail, emit_print
from tunewright.backends.cpu.emit.nests import NestEmitter
from tunewright.backends.cpu.emit.scratch import Scratch
from tunewright.backends.cpu.llvm.builder import Function, Module
from tunewright.backends.cpu.llvm.types import I64, NULL, PTR, VOID, Reg, constant
from tunewright.backends.cpu.native.kernel import OPEN_ENDED_SYMBOL
from tunewright.backends.cpu.schedule.records import (
    Buffer,
    Fill,
    LoopStep,
    Nest,
    Step,
    buffers_in,
    steps_in,
)
from tunewright.ir.analysis import is_fixed
from tunewright.ir.nodes import Fail, Print, Span, Value, walk

_SHORT_BODY, _SHORT_BODY_COPIES = 24, 4
"""A scalar body of so few statements is unrolled, or the loop's own branch would set its pace."""
_OUT_OF_MEMORY = -1


def emit_kernel(job: Job, entry: str) -> str:
    module = Module()
    frame = Frame(
        job, module.function(entry, I64, [PTR], exported=True, attributes=_attributes(job))
    )
    statements = _Statements(frame, Scratch(frame, frame, [], None))
    if buffers := buffers_in(job.schedule.steps, job.schedule):
        own = steps_in(job.schedule.steps, into_parallel=False)
        # The sizes of the buffers are needed first.
        statements.emit([step for step in own if isinstance(step, Value) and is_fixed(step)])
        statements = _Statements(frame, _entry_scratch(frame, buffers))
    statements.emit(job.schedule.steps)
    frame.leave(constant(0, I64))
    frame.fn.do("unreachable")
    if any(is_open_ended(s.loop) for s in steps_in(job.schedule.steps) if isinstance(s, LoopStep)):
        module.define(OPEN_ENDED_SYMBOL, "dso_local constant i8 1")
    return module.text()


def _entry_scratch(frame: Frame, buffers: list[Buffer]) -> Scratch:
    fn, scratch = frame.fn, Scratch(frame, frame, buffers, None)
    if scratch.size:
        heap = fn.call("malloc", PTR, scratch.size)
        with fn.when(fn.compare("eq", heap, NULL), rare=True):
            frame.leave(constant(_OUT_OF_MEMORY, I64))
        frame.heap = heap
        scratch.place(heap)
    return scratch


def _attributes(job: Job) -> str:
    # Left to itself, LLVM splits 512-bit vectors in two on most processors that have them.
    bits = 8 * job.target.vector_bytes
    return f'"min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'


class _Statements:
    def __init__(self, frame: Frame, scratch: Scratch) -> None:
        self._frame = frame
        self._fn = frame.fn
        self._scratch = scratch
        self._tags = 0
        self.coordinates: dict[Span, tuple[Reg, Reg]] = {}
        """For each parallel span, this group's tile number and the number of tiles."""

    def emit(self, steps: Sequence[Step]) -> None:
        for step in steps:
            match step:
                case Value() if not step.axes and step not in self._frame.scalars:
                    self._nest(Nest([Fill(None, step)], defines=step))
                case Nest() if step.keyed_by is not None:
                    self._kept_nest(step, step.keyed_by)
                case Nest():
                    self._nest(step)
                case LoopStep() if step.loop.parallel:
                    self._parallel(step)
                case LoopStep():
                    self._sequential(step)
                case Fail():
                    emit_fail(self._frame, step)
                case Print(names=None):
                    emit_print(self._frame, self._scratch, step)

    @cached_property
    def _flag(self) -> Reg:
        return flag_address(self._frame)

    def look_for_interrupt(self) -> None:
        emit_look(self._frame, self._flag)

    def _nest(self, nest: Nest) -> None:
        NestEmitter(self._frame, self._scratch, nest).emit()

    def _kept_nest(self, nest: Nest, spans: Sequence[Span]) -> None:
        fn, key = self._fn, constant(0, I64)
        for span in spans:
            tile, count = self.coordinates[span]
            key = fn.add(fn.mul(key, count), tile)
        key = fn.add(key, 1)  # A tag of zero means that the buffer is empty.
        tag = self._scratch.tag(self._tags)
        self._tags += 1
        with fn.when(fn.compare("ne", fn.load(I64, tag, WORD), key)):
            self._nest(nest)
            fn.store(key, tag, WORD)

    def _sequential(self, step: LoopStep) -> None:
        frame, fn = self._frame, self._fn
        carries = [carry for carry in step.loop.carries if not carry.current.axes]
        slots = {carry: fn.variable(frame.scalar(carry.initial)) for carry in carries}
        with ExitStack() as loops:
            for span in step.spans:
                loop = fn.loop(frame.scalar(span.begin), frame.scalar(span.end), _size(span))
                enter_tile(frame, span, loops.enter_context(loop), _size(span))
            condition = step.loop.condition
            done = loops.enter_context(fn.repeat()) if step.loop.kind == "while" else None
            frame.scalars.update({carry.current: slot.get() for carry, slot in slots.items()})
            if condition and done:
                fn.leave_unless(frame.scalar(condition), done)
            elif condition:
                fails = any(isinstance(inner, Fail) for inner in step.body)
                loops.enter_context(fn.when(frame.scalar(condition), rare=fails))
            if needs_look(step.loop):
                self.look_for_interrupt()
            self.emit(step.body)
            for carry, slot in slots.items():
                slot.set(frame.scalar(carry.following))
        frame.scalars.update({carry.final: slot.get() for carry, slot in slots.items()})

    def _parallel(self, step: LoopStep) -> None:
        frame, fn = self._frame, self._fn
        cuts = cut_into_tiles(frame, step.spans)
        groups = reduce(fn.mul, [cut.tiles for cut in cuts], constant(1, I64))
        name = f"{fn.name}_groups{len(fn.module.functions)}"
        attributes = f"noinline {_attributes(frame.job)}"
        function = fn.module.function(name, I64, [PTR, I64, I64, PTR], attributes=attributes)
        body = Frame(frame.job, function, frame)
        buffers = buffers_in([*step.before, *step.body], frame.job.schedule)
        scratch = Scratch(frame, body, buffers, self._scratch)
        scratch.place(function.parameters[3])
        _emit_groups(body, scratch, step, cuts)
        prints = any(isinstance(inner, Print) for inner in steps_in(step.body))
        threads = constant(1, I64) if prints else frame.word(THREADS_WORD)  # Lines stay in order.
        self._launch(
            Reg(f"@{name}", PTR), body.write_environment(fn), groups, threads, scratch.size
        )

    def _launch(
        self, body: Reg, environment: Reg, groups: Reg, threads: Reg, scratch: Reg | None
    ) -> None:
        frame, fn = self._frame, self._fn
        status = fn.variable(constant(0, I64))

        def through_launcher() -> None:
            arguments = (body, environment, groups, threads, scratch or constant(0, I64))
            status.set(fn.call_pointer(frame.word(LAUNCHER_WORD, PTR), I64, *arguments))

        if scratch:
            through_launcher()
        else:
            shared = fn.compare("sgt", fn.intrinsic("smin", threads, groups), 1)
            with fn.when(shared):
                through_launcher()
            with fn.when(fn.invert(shared)):
                status.set(fn.call_pointer(body, I64, environment, constant(0, I64), groups, NULL))
        with fn.when(fn.compare("ne", status.get(), 0), rare=True):
            frame.leave(status.get())


def _size(span: Span) -> int:
    assert span.size is not None
    return span.size


def _group_numbers(fn: Function, copies: int) -> Iterator[Reg]:
    """Writes the loops over a thread's groups, and yields wherever one group's code belongs."""
    first, end = fn.parameters[1:3]
    if copies > 1:
        whole = fn.add(first, fn.binary("and", fn.sub(end, first), -copies))
        with fn.loop(first, whole, copies) as number:
            yield from (fn.binary("add nsw", number, copy) for copy in range(copies))
        first = whole
    with fn.loop(first, end) as number:
        yield number


def _emit_groups(body: Frame, scratch: Scratch, step: LoopStep, cuts: list[Cut]) -> None:
    fn = body.fn
    statements = _Statements(body, scratch)
    statements.emit(step.before)
    is_plain = is_one_pass(step.loop)
    is_short = is_plain and sum(1 for _ in walk(step.loop.body)) <= _SHORT_BODY
    outside = body.scalars
    for rest in _group_numbers(fn, _SHORT_BODY_COPIES if is_short else 1):
        body.scalars = dict(outside)  # Each copy computes its own.
        if not is_plain:
            statements.look_for_interrupt()
        for span, cut in reversed(list(zip(step.spans, cuts, strict=True))):
            count, size, tile = body.capture(cut.tiles), body.capture(cut.size), rest
            if span is not step.spans[0]:
                tile, rest = fn.binary("urem", rest, count), fn.binary("udiv", rest, count)
            statements.coordinates[span] = tile, count
            enter_tile(body, span, fn.add(body.scalar(span.begin), fn.mul(tile, size)), size)
        statements.emit(step.body)
    statements.emit(step.after)
    if body.job.knobs.stream:
        # Streaming stores are weakly ordered even on x86.
        fn.call("llvm.x86.sse.sfence", VOID)
    fn.ret(0)
