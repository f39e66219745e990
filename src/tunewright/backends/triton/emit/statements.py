"""Writes blocks of statements, and the control flow around them."""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np

from tunewright.backends.triton.emit import accumulators, reductions, spans
from tunewright.backends.triton.emit.elementwise import emit_elementwise
from tunewright.backends.triton.emit.frame import Frame
from tunewright.backends.triton.emit.memory import (
    Barriers,
    conflict,
    emit_load,
    emit_store,
    touches,
)
from tunewright.ir.nodes import Block, Fail, Loop, Store, Value, walk


def may_fail(block: Block) -> bool:
    return any(isinstance(statement, Fail) for statement in walk(block))


class Statements:
    def __init__(self, frame: Frame, body: Block) -> None:
        self._frame = frame
        self._barriers = Barriers(frame)
        self._absorbed: set[Value] = set()
        """Values that an accumulator stands for."""
        # Triton cannot return from a loop, so a group that has failed runs on, without effects.
        self._flag = frame.writer.variable("alive", self._truth(True)) if may_fail(body) else None

    def grid(self, loop: Loop, *, persistent: bool) -> None:
        frame = self._frame
        if persistent:
            self._barriers.pending |= {t for t in touches(loop.body) if t[0] in frame.pointers}
            frame.alive = self._flag
        with spans.in_grid(frame, loop.spans, persistent=persistent):
            self.block(loop.body)

    def block(self, block: Block) -> None:
        frame = self._frame
        additions = accumulators.added_products(frame, block)
        self._absorbed.update(additions.values())
        for statement in block:
            if isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, Fail):
                frame.writer.line(f"{self._flag} = {self._truth(False)}")
                frame.alive = self._flag
            elif isinstance(statement, Store):
                self._access(statement)
            elif isinstance(statement, Value) and statement in additions:
                accumulators.emit_added_product(frame, statement, additions[statement])
            elif isinstance(statement, Value) and statement not in self._absorbed:
                self._value(statement)

    def _truth(self, truth: bool) -> str:
        return self._frame.scalars.literal(np.bool_(truth))

    def _value(self, value: Value) -> None:
        if value.op == "load":
            self._access(value)
        elif value.op in ("reduce", "dot"):
            reductions.emit_reduction(self._frame, value)
        elif value.op == "scan":
            reductions.emit_scan(self._frame, value)
        else:
            emit_elementwise(self._frame, value)

    def _access(self, access: Value | Store) -> None:
        touched = touches([access])
        self._barriers.before(touched)
        self._barriers.pending |= touched
        if isinstance(access, Store):
            emit_store(self._frame, access)
        else:
            emit_load(self._frame, access)

    def _loop(self, loop: Loop) -> None:
        frame, writer = self._frame, self._frame.writer
        touched = touches(loop.body)
        self._barriers.before(touched)
        pending = self._barriers.pending | touched
        if loop.kind in ("tiles", "while"):  # One iteration's accesses come before the next one's.
            self._barriers.pending = set(pending)
            frame.alive = self._flag if may_fail(loop.body) else frame.alive
        partials = {
            c: found for c in loop.carries if (found := accumulators.partials_of(frame, c, loop))
        }
        self._absorbed.update(
            v for c, found in partials.items() for v in (c.following, found.reduction)
        )
        names = {}
        # Triton drops a `while`'s condition from its results, and then miscounts those after it.
        for carry in sorted(loop.carries, key=lambda each: each.current is loop.condition):
            initial = (
                partials[carry].initial(frame) if carry in partials else frame.text(carry.initial)
            )
            names[carry] = writer.variable("partials" if carry in partials else "carried", initial)
            frame.texts[carry.current] = frame.texts[carry.final] = names[carry]
        with ExitStack() as scopes:
            if loop.condition:
                tests = filter(None, [frame.text(loop.condition), frame.alive])
                scopes.enter_context(frame.scope(f"{loop.kind} {' & '.join(tests)}"))
            for span in loop.spans:
                may_prefetch = not conflict({t for t in touched if t[1] == "load"}, touched)
                scopes.enter_context(spans.in_order(frame, span, may_prefetch=may_prefetch))
            self.block(loop.body)
            following = [
                partials[carry].following(frame, name)
                if carry in partials
                else frame.text(carry.following)
                for carry, name in names.items()
            ]
            if following:
                writer.line(f"{', '.join(names.values())} = {', '.join(following)}")
        for carry, found in partials.items():
            frame.texts[carry.final] = writer.define("total", found.final(frame, names[carry]))
        self._barriers.pending = pending
