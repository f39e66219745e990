"""Turns `points` loops into loops over tiles, whose elements are points that run side by side.

A branch that differs between points becomes a mask and a choice of values; such a loop runs until
its last point is done. A point that is masked off neither loads nor stores.

Needs tile sizes. A size of one keeps the code scalar. Guarantees that no `points` loop is left.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tunewright.ir.dtypes import BOOL, INT32
from tunewright.ir.nodes import Axis, Carry, Definition, Fail, Loop, Print, Span, Store, Value
from tunewright.ir.passes.divergence import Divergence
from tunewright.ir.rewriter import Rewriter


def points_to_lanes(definition: Definition) -> Definition:
    return _Outside(definition).run()


class _Outside(Rewriter):
    def loop(self, loop: Loop) -> None:
        if loop.kind != "points":
            return super().loop(loop)
        divergence, last = Divergence(loop), loop.spans[-1]
        if last.size == 1 or not divergence.allows_lanes:
            spans = (*loop.spans[:-1], replace(last, size=1))
            return super().loop(replace(loop, kind="parallel", spans=spans))
        build, spans_now = self.builder, [self.span(span) for span in loop.spans]
        span = spans_now[-1]
        # What loops carry must stay in registers, so a mask stands in for a ragged tile.
        padded = divergence.has_inner_loops
        if padded:
            span.axis.length, span.axis.in_lanes = build.constant(last.size), True
            span.axis.hint = span.axis.limit = span.axis.length.known
        with build.loop(spans_now, kind="parallel"):
            self.values[last.start] = build.coordinates(span)
            mask = self._inside(span) if padded else None
            Lanes(self, divergence, span.axis, mask).block(loop.body)

    def _inside(self, span: Span) -> Value:
        build = self.builder
        left = build.pointwise("subtract", span.end, span.start)
        count = build.cast(build.pointwise("minimum", left, span.axis.length), INT32)
        return build.pointwise("less", build.cast(build.iota(span.axis), INT32), count)


class Lanes(Rewriter):
    """Rewrites a scalar body so that its points lie along one axis."""

    def __init__(
        self, outer: Rewriter, divergence: Divergence, lane: Axis, mask: Value | None
    ) -> None:
        super().__init__(outer.definition)
        self.builder, self.values, self.axes = outer.builder, outer.values, outer.axes
        self._divergence = divergence
        self._lane = lane
        self._mask = mask
        self._some_active = True
        """Whether at least one lane is sure to be on."""

    @contextmanager
    def _under(self, mask: Value | None, *, some_active: bool) -> Iterator[None]:
        before = self._mask, self._some_active
        self._mask, self._some_active = mask, some_active
        yield
        self._mask, self._some_active = before

    def _spread(self, value: Value) -> Value:
        return self.builder.broadcast(value, [self._lane])

    def _and(self, condition: Value) -> Value:
        mask = self._mask
        return (
            self.builder.pointwise("bitwise_and", mask, condition)
            if mask
            else self._spread(condition)
        )

    def _any(self, mask: Value) -> Value:
        return self.builder.reduce("bitwise_or", mask, [self._lane])

    def _mask_for(self, operands: Sequence[Value]) -> Value | None:
        if any(self._lane in operand.axes for operand in operands):
            return self._mask
        return None if self._some_active or not self._mask else self._any(self._mask)

    # Memory and messages

    def value(self, value: Value) -> Value:
        if value.op != "load":
            return super().value(value)
        indices = [self.new(index) for index in value.indices]
        return self.builder.load(value.attribute, indices, value.site, self._mask_for(indices))

    def renewed(self, store: Store) -> Store:
        fresh = super().renewed(store)
        if store.atomic:  # It happens once for each point, even if all points do the same.
            fresh.value = self._spread(fresh.value)
        fresh.mask = self._mask_for(fresh.operands)
        return fresh

    def message(self, message: Fail | Print) -> None:
        build = self.builder
        mask = self._mask or self._spread(build.constant(True, BOOL))
        with build.loop(kind="if", condition=self._any(mask)):
            first = build.reduce("argmax", build.cast(mask, INT32), [self._lane])
            chosen = build.pointwise("equal", build.iota(self._lane), first)
            picked = (build.pointwise("where", chosen, self.new(v), 0) for v in message.operands)
            operands = tuple(build.reduce("add", value, [self._lane]) for value in picked)
            build.effect(replace(message, operands=operands))

    # Control flow

    def loop(self, loop: Loop) -> None:
        if not self._divergence.diverges(loop):
            self._uniform(loop)
        elif loop.kind == "if":
            self._branch(loop)
        elif loop.kind == "while":
            self._while(loop)
        else:
            self._counted(loop)

    def _shaped(self, old: Carry, value: Value) -> Value:
        fresh = self.new(value)
        return self._spread(fresh) if old.current in self._divergence.varying else fresh

    def _uniform(self, loop: Loop) -> None:
        build = self.builder
        # A loop may end only for the points that reach it, so with none it must not start.
        guard = None if self._some_active or not self._mask else self._any(self._mask)
        spans = [self.span(old) for old in loop.spans]
        carries = []
        for old in loop.carries:
            initial = self._shaped(old, old.initial)
            if guard and old.current is loop.condition:
                initial = build.pointwise("bitwise_and", initial, guard)
            carries.append(self.carry(old, initial))
        for span in spans:
            span.end = build.pointwise("where", guard, span.end, span.begin) if guard else span.end
        condition = loop.condition and self.new(loop.condition)
        active = self._some_active or loop.kind != "if"
        with (
            build.loop(spans, carries, kind=loop.kind, condition=condition),
            self._under(self._mask, some_active=active),
        ):
            self.block(loop.body)
            for old, carry in zip(loop.carries, carries, strict=True):
                carry.following = self._shaped(old, old.following)

    def _branch(self, loop: Loop) -> None:
        assert loop.condition
        condition = self.new(loop.condition)
        self.values.update({carry.current: self.new(carry.initial) for carry in loop.carries})
        with self._under(self._and(condition), some_active=False):
            self.block(loop.body)
        for carry in loop.carries:
            choices = self.new(carry.following), self.new(carry.initial)
            self.values[carry.final] = self.builder.pointwise("where", condition, *choices)

    def _needed_after(self, carries: Sequence[Carry]) -> list[Carry]:
        """The others may run on in the lanes that are done."""
        return [carry for carry in carries if self._divergence.uses[carry.final]]

    def _while(self, loop: Loop) -> None:
        build = self.builder
        test = next(carry for carry in loop.carries if carry.current is loop.condition)
        olds = [carry for carry in loop.carries if carry is not test]
        running = {old: self.carry(old, self._shaped(old, old.initial)) for old in olds}
        kept = {
            old: build.carry(self._spread(running[old].initial)) for old in self._needed_after(olds)
        }
        active = self.carry(test, self._and(self.new(test.initial)))
        onward = build.carry(self._any(active.initial))
        settled = [*kept.values(), active, onward]
        with (
            build.loop((), [*running.values(), *settled], kind="while", condition=onward.current),
            self._under(active.current, some_active=True),
        ):
            self.block(loop.body)
            for old, carry in running.items():
                carry.following = self._shaped(old, old.following)
            # Most iterations lose no point, so results are put aside only in those that do.
            leaving = self._and(build.pointwise("invert", self.new(test.following)))
            updates = {carry: build.carry(carry.current) for carry in settled}
            with build.loop((), list(updates.values()), kind="if", condition=self._any(leaving)):
                for old, carry in kept.items():
                    choices = self.new(old.following), updates[carry].current
                    updates[carry].following = build.pointwise("where", leaving, *choices)
                staying = build.pointwise("bitwise_xor", updates[active].current, leaving)
                updates[active].following, updates[onward].following = staying, self._any(staying)
            for carry, update in updates.items():
                carry.following = update.final
        self.values.update({old.final: carry.final for old, carry in kept.items()})

    def _counted(self, loop: Loop) -> None:
        build, (old_span,) = self.builder, loop.spans
        begin, end = self.new(old_span.begin), self.new(old_span.end)
        runs = self._and(build.pointwise("less", begin, end))
        count = build.pointwise("where", runs, build.pointwise("subtract", end, begin), 0)
        longest = build.reduce("maximum", count, [self._lane])
        span = build.span(old_span.axis.name, build.constant(0), longest, old_span.hint, 1)
        self.axes[old_span.axis] = span.axis
        running = {old: self.carry(old, self._shaped(old, old.initial)) for old in loop.carries}
        kept = {}
        for old in self._needed_after(loop.carries):
            own = old.current in self._divergence.varying
            kept[old] = running[old] if own else build.carry(self._spread(running[old].initial))
        with build.loop([span], list(dict.fromkeys([*running.values(), *kept.values()]))):
            self.values[old_span.start] = build.pointwise("add", begin, span.start)
            active = build.pointwise("less", span.start, count)
            with self._under(active, some_active=True):
                self.block(loop.body)
            for old, carry in running.items():
                carry.following = self._shaped(old, old.following)
            for old, carry in kept.items():
                carry.following = build.pointwise(
                    "where", active, self.new(old.following), carry.current
                )
        self.values.update({old.final: carry.final for old, carry in kept.items()})
