"""Turns a loop that only accumulates into a reduction over the loop's whole range.

The back end then keeps the sum in registers, and blocks the range as its caches want it.
"""

from __future__ import annotations

from tunewright.ir.analysis import ancestors, is_fixed
from tunewright.ir.nodes import Axis, Carry, Definition, Loop, Value, walk
from tunewright.ir.passes.accumulation import accumulation
from tunewright.ir.passes.dead_values import remove_dead_values
from tunewright.ir.rewriter import Rewriter


def make_dots_whole(definition: Definition) -> Definition:
    """Inner loops go first, since a loop with a loop inside does not qualify."""
    while any(isinstance(s, Loop) and _only_accumulates(s) for s in walk(definition.body)):
        definition = remove_dead_values(_Merger(definition).run())
    return definition


def _additions(carry: Carry, loop: Loop) -> list[Value]:
    name, chain = accumulation(carry, loop) or ("", [])
    return chain if name == "add" else []


def _factors(carry: Carry) -> list[Value]:
    """Of a carry with one addition: the term, or the two factors, that it adds."""
    return [operand for operand in carry.following.operands if operand is not carry.current]


def _only_accumulates(loop: Loop) -> bool:
    values = [statement for statement in loop.body if isinstance(statement, Value)]
    if loop.kind != "tiles" or len(loop.spans) != 1 or len(values) != len(loop.body):
        return False
    (span,) = loop.spans
    chains = [_additions(carry, loop) for carry in loop.carries]
    added = [
        _factors(c) if len(chain) == 1 else []
        for c, chain in zip(loop.carries, chains, strict=True)
    ]
    if not (chains and all(chains) and is_fixed(span.begin) and is_fixed(span.end)):
        return False
    # If the range is empty the body now runs all the same, so it must then touch nothing.
    loads = [value for value in values if value.op == "load"]
    if span.size is None:
        dots = all(len(f) == 1 and f[0].op == "dot" and f[0].over == (span.axis,) for f in added)
        return dots and all(span.axis in load.axes for load in loads)
    if span.size != 1 or len(added) > 1 or not loop.carries[0].current.axes:
        return False
    # Anything that needed scratch would now need it for the whole range.
    plain = all(v in added[0] or not (v.over or v.op in ("scan", "rename")) for v in values)
    fixed = all(axis.length not in values for value in values for axis in value.axes)
    moving = all(span.start in ancestors([load], lambda v: v in loop.body) for load in loads)
    return plain and fixed and moving


class _Merger(Rewriter):
    def loop(self, loop: Loop) -> None:
        if not _only_accumulates(loop):
            return super().loop(loop)
        build, (span,) = self.builder, loop.spans
        begin = self.new(span.begin)
        length = build.pointwise("subtract", self.new(span.end), begin)
        if length.op != "extent":
            length = build.pointwise("maximum", length, 0)
        whole = Axis(span.axis.name, length, length.known or span.hint, length.known)
        if span.size is None:  # The loop is now one tile.
            self.axes[span.axis] = whole
            self.values[span.start], self.values[span.axis.length] = begin, length
        else:
            self.values[span.start] = build.pointwise("add", begin, build.iota(whole))
        # With nothing carried in, a chain of additions gives just what one iteration adds.
        self.values.update({c.current: build.constant(0, c.current.dtype) for c in loop.carries})
        self.block(loop.body)
        for carry in loop.carries:
            single = len(_additions(carry, loop)) == 1
            factors = [self.new(v) for v in (_factors(carry) if single else [carry.following])]
            total = factors[0] if span.size is None else self._sum(factors, whole)
            self.values[carry.final] = build.pointwise("add", self.new(carry.initial), total)

    def _sum(self, factors: list[Value], whole: Axis) -> Value:
        first = factors[0]
        if len(factors) == 2:
            return self.builder.dot(first, factors[1], [whole])
        if first.op == "dot":
            return self.builder.dot(first.operands[0], first.operands[1], [whole, *first.over])
        if first.op == "reduce" and first.attribute == "add":
            return self.builder.reduce("add", first.operands[0], [whole, *first.over])
        return self.builder.reduce("add", first, [whole])
