"""Bounds a kernel's integers and conditions, given its arguments and some of its tiles."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import TypeAlias

import numpy as np

from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Definition, Loop, Span, Value, linear_weights, walk
from tunewright.ir.passes.index_ranges import Form, form_of, weighted

Interval: TypeAlias = tuple[int, int]
"""The least and the greatest. A condition that is known to be false is (0, 0)."""


def _less(a: Interval, b: Interval) -> Interval:
    return int(a[1] < b[0]), int(a[0] < b[1])


def _equal(a: Interval, b: Interval) -> Interval:
    return int(a == b and a[0] == a[1]), int(a[0] <= b[1] and b[0] <= a[1])


def _not(a: Interval) -> Interval:
    return 1 - a[1], 1 - a[0]


def _hull(*numbers: int) -> Interval:
    return min(numbers), max(numbers)


def _minimum(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), min(a[1], b[1])


def _maximum(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), max(a[1], b[1])


_Rules: TypeAlias = dict[str, Callable[..., Interval | None]]
_RULES: _Rules = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "multiply": lambda a, b: _hull(*(x * y for x in a for y in b)),
    "floor_divide": lambda a, b: _hull(*(x // y for x in a for y in b)) if b[0] > 0 else None,
    "remainder": lambda a, b: (0, b[1] - 1) if b[0] > 0 else None,
    "minimum": _minimum,
    "maximum": _maximum,
    "where": lambda test, a, b: a if test[0] else _hull(*a, *b) if test[1] else b,
    "less": _less,
    "greater": lambda a, b: _less(b, a),
    "less_equal": lambda a, b: _not(_less(b, a)),
    "greater_equal": lambda a, b: _not(_less(a, b)),
    "equal": _equal,
    "not_equal": lambda a, b: _not(_equal(a, b)),
    **dict.fromkeys(("cast", "broadcast", "rename"), lambda a: a),
}
_LOGIC: _Rules = {**_RULES, "invert": _not, "bitwise_and": _minimum, "bitwise_or": _maximum}
_DEEPEST = 64


@cache
def _anything(dtype: DType) -> Interval:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


class Algebra:
    """What holds of one definition in any launch."""

    def __init__(self, definition: Definition) -> None:
        loops = [each for each in walk(definition.body) if isinstance(each, Loop)]
        self.spans = {span.start: span for loop in loops for span in loop.spans}
        self.points = {span for loop in loops if loop.kind == "points" for span in loop.spans}
        self.lengths = {s.axis.length: s for s in self.spans.values() if s.axis.static is None}
        self.extremes = cache(_extremes)


def _extremes(value: Value) -> tuple[Form, Form]:
    """The greatest in a tile of its negative, and of itself."""
    form = form_of(value)
    return _at_greatest(weighted((form, -1))), _at_greatest(form)


def _at_greatest(form: Form) -> Form:
    parts = [({t: w for t, w in form.items() if not t or t.op != "iota"}, 1)]
    for term, weight in form.items():
        if term and term.op == "iota" and weight > 0:
            parts += [({term.axes[0].length: 1, None: -1}, weight)]
    return weighted(*parts)


class Bounds:
    """`known` has the scalars and extents that are fixed. `covered` narrows spans to some tiles."""

    def __init__(
        self, algebra: Algebra, known: Mapping[Value, int], covered: Mapping[Span, range]
    ) -> None:
        self._algebra, self._covered, self._depth = algebra, covered, 0
        self._found = {value: (number, number) for value, number in known.items()}

    def of(self, value: Value) -> Interval:
        if value not in self._found:
            self._depth += 1
            found = self._derive(value) if self._depth < _DEEPEST else None
            self._depth -= 1
            least, most = _anything(value.dtype)
            wraps = found is None or found[0] < least or found[1] > most
            self._found[value] = (least, most) if wraps or not found else found
        return self._found[value]

    def _derive(self, value: Value) -> Interval | None:
        if value.op == "constant":
            return int(value.known), int(value.known)
        if span := self._algebra.spans.get(value):
            begin, end = self._reach(span)
            return begin, max(begin, end - self._shortest(span))
        if span := self._algebra.lengths.get(value):
            begin, end = self._reach(span)
            return 1, max(end - begin, 1)
        if value.op == "iota" or linear_weights(value):
            negative, positive = self._algebra.extremes(value)
            if value not in positive:
                least = -self._peak(negative)
                return least, max(least, self._peak(positive))
        rule = (_LOGIC if value.dtype.kind == "b" else _RULES).get(value.op)
        if rule is None or any(operand.dtype.kind not in "biu" for operand in value.operands):
            return None
        return rule(*map(self.of, value.operands))

    def _reach(self, span: Span) -> tuple[int, int]:
        if span in self._covered:
            return self._covered[span].start, self._covered[span].stop
        return self.of(span.begin)[0], self.of(span.end)[1]

    def _shortest(self, span: Span) -> int:
        return 1 if span in self._algebra.points else span.axis.static or 1

    def _peak(self, form: Form) -> int:
        total, rest = form.get(None, 0), {term: weight for term, weight in form.items() if term}
        for term in list(rest):
            span = self._algebra.lengths.get(term)
            if span and span not in self._algebra.points and rest.get(span.start) == rest[term] > 0:
                # A tile's start and length are each uncertain, but it ends within the span.
                total += rest.pop(term) * self._reach(span)[1]
                del rest[span.start]
        return total + sum(weight * self.of(term)[weight > 0] for term, weight in rest.items())
