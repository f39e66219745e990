"""Keeps scratch from one group to the next where it would come out the same.

A thread runs neighbouring groups, and the groups are ordered so that the largest such buffer, as a
rule a packed operand, changes least often.
"""

from __future__ import annotations

from tunewright.backends.cpu.schedule.records import LoopStep, Nest, Schedule, parallel_steps
from tunewright.ir.analysis import ancestors, volume, written_arrays
from tunewright.ir.nodes import Span, Value, defined_in

TAG_SLOTS = 8
"""The launcher zeroes this many words at the start of each thread's scratch."""


def reuse_between_groups(schedule: Schedule) -> None:
    for step in parallel_steps(schedule.steps):
        _reuse_in(step, schedule)


def _reuse_in(step: LoopStep, schedule: Schedule) -> None:
    changing = [span for span in step.spans if span.size is None or span.hint > span.size]
    kept: list[tuple[Nest, Value, tuple[Span, ...]]] = []
    for nest in step.body:
        if isinstance(nest, Nest) and nest.defines and nest.defines.axes:
            spans = _spans_that_decide(nest.defines, step)
            in_registers = any(axis.in_lanes for axis in nest.defines.axes)
            if spans is not None and not in_registers and not set(changing) <= set(spans):
                kept.append((nest, nest.defines, spans))
    kept.sort(key=lambda entry: -volume(entry[1].axes))
    for nest, value, spans in kept[:TAG_SLOTS]:
        nest.keyed_by = spans
        schedule.homes[value].outlives_group = True
    if kept:
        step.spans = tuple(sorted(step.spans, key=lambda span: span not in kept[0][2]))


def _spans_that_decide(root: Value, step: LoopStep) -> tuple[Span, ...] | None:
    """None if the value also depends on something that the loop changes."""
    inside = defined_in(step.loop)
    written = written_arrays(step.loop.body)
    sources = ancestors([root], lambda value: value in inside)
    lengths = [axis.length for value in sources for axis in value.axes]
    sources += ancestors(lengths, lambda value: value in inside)
    given = {value for span in step.spans for value in (span.start, span.axis.length)}
    for value in sources:
        if (value.op == "bound" and value in inside - given) or (
            value.op == "load" and value.attribute in written
        ):
            return None
    return tuple(
        span
        for span in step.spans
        if any(value is span.start or span.axis in value.axes for value in sources)
        or (span.axis.static is None and span.axis.length in sources)
    )
