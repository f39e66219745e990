"""Turns a loop that only accumulates dots into dots over the loop's whole range.

The back end then blocks the range as its caches want it. It leaves dead values behind.
"""

from __future__ import annotations

from tunewright.ir.analysis import ancestors, is_fixed
from tunewright.ir.nodes import Axis, Carry, Definition, Loop, Value
from tunewright.ir.rewriter import Rewriter


def make_dots_whole(definition: Definition) -> Definition:
    return _Merger(definition).run()


def _adds_a_dot(carry: Carry, loop: Loop) -> bool:
    terms = [term for term in carry.following.operands if term is not carry.current]
    if carry.following.op != "add" or len(terms) != 1 or terms[0].op != "dot":
        return False
    sources = ancestors(terms, lambda value: value in loop.body)
    along = terms[0].over == (loop.spans[0].axis,)
    return along and not any(other.current in sources for other in loop.carries)


def _only_accumulates(loop: Loop) -> bool:
    if loop.kind != "tiles" or len(loop.spans) != 1 or loop.spans[0].size is not None:
        return False
    (span,) = loop.spans
    # If the range is empty the body now runs all the same, so it must then touch nothing.
    harmless = (isinstance(s, Value) and (s.op != "load" or span.axis in s.axes) for s in loop.body)
    fixed = is_fixed(span.begin) and is_fixed(span.end)
    return fixed and all(harmless) and all(_adds_a_dot(carry, loop) for carry in loop.carries)


class _Merger(Rewriter):
    def loop(self, loop: Loop) -> None:
        if not _only_accumulates(loop):
            return super().loop(loop)
        build, (span,) = self.builder, loop.spans
        begin = self.new(span.begin)
        length = build.pointwise("subtract", self.new(span.end), begin)
        if length.op != "extent":
            length = build.pointwise("maximum", length, 0)
        self.axes[span.axis] = Axis(span.axis.name, length, span.hint, length.known)
        self.values[span.start], self.values[span.axis.length] = begin, length
        self.values.update({carry.current: self.new(carry.initial) for carry in loop.carries})
        self.block(loop.body)
        self.values.update({carry.final: self.new(carry.following) for carry in loop.carries})
