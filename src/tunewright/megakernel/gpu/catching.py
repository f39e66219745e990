"""Turns a kernel's failures into a value, so that its group goes on to other tasks.

A `Fail` would stop the group. Here whatever follows one runs under a branch that it has not.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from tunewright.ir.dtypes import BOOL
from tunewright.ir.nodes import Block, Carry, Fail, Loop, Value, walk
from tunewright.ir.rewriter import Rewriter

Outcome = tuple[Value, list[Value]]
"""Whether nothing has failed, and the next value of each carry of the loop around."""


class Catching(Rewriter, ABC):
    @abstractmethod
    def report(self, failure: Fail) -> None: ...

    def attempt(self, block: Block, around: Sequence[Carry] = ()) -> Outcome:
        for position, statement in enumerate(block):
            if isinstance(statement, Fail):
                self.report(statement)
                return self._truth(False), [self.new(carry.current) for carry in around]
            if isinstance(statement, Loop) and may_fail(statement.body):
                return self.attempt_if(self._loop(statement), block[position + 1 :], around)
            self.block([statement])
        return self._truth(True), [self.new(carry.following) for carry in around]

    def attempt_if(self, sound: Value, block: Block, around: Sequence[Carry] = ()) -> Outcome:
        build = self.builder
        if not block:
            return sound, [self.new(carry.following) for carry in around]
        still, carries = build.carry(sound), [build.carry(self.new(c.current)) for c in around]
        with build.loop((), [still, *carries], kind="if", condition=sound):
            still.following, values = self.attempt(block, around)
            for carry, value in zip(carries, values, strict=True):
                carry.following = value
        return still.final, [carry.final for carry in carries]

    def _loop(self, loop: Loop) -> Value:
        build = self.builder
        spans = [self.span(old) for old in loop.spans]
        carries = [self.carry(old, self.new(old.initial)) for old in loop.carries]
        sound = build.carry(self._truth(True))
        condition = loop.condition and self.new(loop.condition)
        with build.loop(spans, [*carries, sound], kind=loop.kind, condition=condition):
            if loop.kind == "tiles":
                sound.following, values = self.attempt_if(sound.current, loop.body, loop.carries)
            else:
                sound.following, values = self.attempt(loop.body, loop.carries)
            for carry, value in zip(carries, values, strict=True):
                stops = carry.current is condition
                carry.following = (
                    build.pointwise("bitwise_and", value, sound.following) if stops else value
                )
        return sound.final

    def _truth(self, truth: bool) -> Value:
        return self.builder.constant(truth, BOOL)


def may_fail(block: Block) -> bool:
    return any(isinstance(statement, Fail) for statement in walk(block))
