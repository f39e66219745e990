"""Runs the emitter on each nest of a schedule, and gathers the claims about what it wrote."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import z3

from tunewright.backends.cpu.emit.frame import Job
from tunewright.backends.cpu.emit.nests import NestEmitter
from tunewright.backends.cpu.schedule.records import Buffer, Fill, Level, LoopStep, Nest, Step
from tunewright.ir.analysis import ancestors
from tunewright.ir.nodes import Loop, Value, defined_in
from tunewright.proofs.claims import Case, Claim
from tunewright.proofs.cpu.loops import Pass, loop_claim
from tunewright.proofs.cpu.scratch import TracedScratch
from tunewright.proofs.cpu.tracing import TracedFrame
from tunewright.proofs.execution import Code, Execution
from tunewright.proofs.terms import OutOfReach, all_equal, every


class _Emitter(NestEmitter):
    def __init__(self, frame: TracedFrame, scratch: TracedScratch, nest: Nest) -> None:
        super().__init__(frame, scratch, nest)
        self.passes: dict[Pass, None] = {}

    def _run(
        self,
        levels: Sequence[Level],
        roots: Sequence[Value],
        body: Callable[[], None],
        after_block: Callable[[], None] | None = None,
    ) -> None:
        for level in levels[:1]:
            sums = after_block is not None
            in_order = self._nest.is_atomic or level.axis is self._nest.scanned
            self.passes[Pass(level, sums, may_repeat=not (sums or in_order))] = None
        super()._run(levels, roots, body, after_block)


def _nests(
    steps: Sequence[Step], loops: tuple[Loop, ...]
) -> Iterator[tuple[Nest, tuple[Loop, ...]]]:
    for step in steps:
        if isinstance(step, Nest):
            yield step, loops
        elif isinstance(step, LoopStep):
            yield from _nests([*step.before, *step.after], loops)
            yield from _nests(step.body, (*loops, step.loop))


def nest_claims(job: Job, code: Code) -> Iterator[Claim]:
    passes: dict[Pass, None] = {}
    cases: dict[Buffer, list[Case]] = defaultdict(list)
    obstacles: dict[Buffer, str] = {}
    private = set(job.schedule.private.values())
    surroundings = cache(lambda loops: Execution(code, loops).loosened())
    for nest, loops in _nests(job.schedule.steps, ()):
        run, realism = surroundings(loops)
        frame = TracedFrame(job, run.formula)
        scratch = TracedScratch(frame, _buffers_of(nest, job), realism)
        emitter = _Emitter(frame, scratch, nest)
        emitter.emit()
        passes |= emitter.passes
        for access in scratch.accesses:
            buffer = access.buffer
            try:
                if buffer not in cases:
                    cases[buffer] += scratch.layout_cases(buffer, run)
                # A thread's copy of an array is updated at the array's own indices.
                if not (buffer in private and any(o in job.schedule.private for o in nest.outputs)):
                    cases[buffer] += scratch.access_cases(access, run)
            except OutOfReach as obstacle:
                obstacles[buffer] = str(obstacle)
        if nest.keyed_by is not None:
            yield _reuse_claim(
                nest, loops, code, _title(job.schedule.homes[nest.outputs[0].value], job)
            )
    yield from _loop_claims(list(passes), job, code)
    for buffer, own in cases.items():
        text = f"every access to {_title(buffer, job)} is in bounds, at its element's own place"
        yield Claim(text, own, obstacles.get(buffer, ""))


def _buffers_of(nest: Nest, job: Job) -> list[Buffer]:
    schedule = job.schedule
    values = schedule.fused(nest)
    values += [value.operands[0] for value in values if value.op == "rename"]
    buffers = [schedule.homes.get(value) for value in values]
    for output in nest.outputs:
        if isinstance(output, Fill):
            buffers.append(output.buffer)
        else:
            buffers.append(schedule.private.get(output))
            buffers.append(schedule.homes.get(output.previous) if output.previous else None)
    return list(dict.fromkeys(filter(None, buffers)))


def _title(buffer: Buffer, job: Job) -> str:
    held = (value for value, home in job.schedule.homes.items() if home is buffer)
    load = next((value for value in held if value.op == "load"), None)
    axes = ", ".join(axis.name for axis in buffer.axes)
    title = f"the packed {load.attribute.name}[{axes}]" if load else f"scratch along [{axes}]"
    return title + (f" in panels of {buffer.panel}" if buffer.panel else "")


def _loop_claims(passes: Sequence[Pass], job: Job, code: Code) -> Iterator[Claim]:
    distinct = {(str(each), each.level.axis.static, each.level[1:]): each for each in passes}
    for each in distinct.values():
        try:
            yield loop_claim(each, job, code.symbols)
        except OutOfReach as obstacle:
            yield Claim(str(each), (), str(obstacle))


def _reuse_claim(nest: Nest, loops: tuple[Loop, ...], code: Code, title: str) -> Claim:
    """Scratch is kept between tiles that agree in some spans, so the others must not matter."""
    a, b = Execution(code, loops), Execution(code, loops)
    inside, root = defined_in(loops[-1]), nest.outputs[0].value
    sources = [v for v in ancestors([root], lambda v: v in inside) if v in inside]
    given = [value for value in sources if value.op == "bound" and value.dtype.kind == "i"]
    lengths = [axis.length for value in sources for axis in value.axes]
    scalars = [value for value in dict.fromkeys([*given, *lengths]) if not value.axes]
    same = all_equal(map(a.formula, scalars), map(b.formula, scalars))
    agree = every(
        x.variable == y.variable
        for x, y in a.shared_tiles(b)
        if x.loop is not loops[-1] or x.span in (nest.keyed_by or ())
    )
    violation = z3.And(a.conditions, b.conditions, a.beside(b), agree, z3.Not(same))
    shown = a.starts("first ") | b.starts("second ")
    case = Case("a tile finds another's data", violation, shown, lambda: a.realism() + b.realism())
    return Claim(f"{title} is reused only by tiles that would compute the same", [case])
