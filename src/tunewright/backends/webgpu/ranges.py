"""Bounds on the values of 64-bit integers, by interval arithmetic."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from tunewright.ir.analysis import ancestors
from tunewright.ir.dtypes import INT64
from tunewright.ir.nodes import Block, Loop, Span, Value, walk


class Range(NamedTuple):
    least: int
    greatest: int

    def within(self, other: Range) -> bool:
        return other.least <= self.least and self.greatest <= other.greatest

    @property
    def magnitude(self) -> int:
        return max(-self.least, self.greatest)


NARROW = Range(-(2**31), 2**31 - 1)
_WIDE = Range(-(2**63), 2**63 - 1)
_MONOTONIC: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "invert": operator.invert,
    "maximum": max,
    "minimum": min,
}
"""Ops that take their extremes where their operands do."""


class Ranges:
    def __init__(self, block: Block, given: Mapping[Value, Range]) -> None:
        """`given` has what is known of scalar parameters and extents."""
        self._found = dict(given)
        self._spans: dict[Value, Span] = {}
        for statement in walk(block):
            if isinstance(statement, Loop):
                for span in statement.spans:
                    self._count(span)
                if statement.kind == "while":
                    self._count_up(statement)
            elif isinstance(statement, Value) and statement.dtype == INT64:
                found = self._derive(statement)
                self._found[statement] = found if found.within(_WIDE) else _WIDE

    def of(self, value: Value) -> Range:
        if value.op == "constant":
            return Range(int(value.known), int(value.known))
        if value in self._found:
            return self._found[value]
        if value.dtype.kind == "b":
            return Range(0, 1)
        return Range(int(np.iinfo(value.dtype).min), int(np.iinfo(value.dtype).max))

    def fits(self, value: Value) -> bool:
        """Whether it is an int64 that an i32 can always hold."""
        return value.dtype == INT64 and self.of(value).within(NARROW)

    def _count(self, span: Span) -> None:
        self._spans[span.start] = span
        if self.fits(span.begin) and self.fits(span.end):
            least = self.of(span.begin).least
            self._found[span.start] = Range(least, max(self.of(span.end).greatest - 1, least))
        if span.axis.static is None:
            self._found[span.axis.length] = Range(0, span.size or NARROW.greatest)

    def _count_up(self, loop: Loop) -> None:
        """Bounds each counter that the loop tests against a limit, after it has been raised."""
        (goes_on,) = (carry.following for carry in loop.carries if carry.current is loop.condition)
        tests = ancestors([goes_on], lambda value: value.op == "bitwise_and")
        limits = {t.operands[0]: t.operands[1] for t in tests if t.op in ("less", "less_equal")}
        for carry in loop.carries:
            raised = carry.following
            is_counter = raised.op == "add" and raised.operands[0] is carry.current
            if is_counter and raised.dtype == INT64 and not raised.axes and raised in limits:
                first, step, limit = map(
                    self.of, (carry.initial, raised.operands[1], limits[raised])
                )
                found = Range(first.least, max(first.greatest, limit.greatest) + step.greatest)
                if step.least >= 0 and found.within(_WIDE):
                    self._found[carry.current] = self._found[carry.final] = found

    def _derive(self, value: Value) -> Range:
        op, operands = value.op, value.operands
        if op == "iota":
            (axis,) = value.axes
            longest = min(axis.limit or NARROW.greatest, self.of(axis.length).greatest)
            return Range(0, max(longest - 1, 0))
        if op == "reduce" and value.attribute in ("argmax", "argmin"):
            return Range(0, NARROW.greatest)
        span = self._spans.get(operands[0]) if op == "add" else None
        if span and operands[1].op == "iota" and operands[1].axes == (span.axis,):
            return self.of(span.start)  # A tile ends where its loop does.
        if op == "load" or any(operand.dtype.kind not in "biu" for operand in operands):
            return _WIDE
        ranges = [self.of(operand) for operand in operands]
        if op in ("cast", "broadcast", "rename"):
            return ranges[0]
        if op == "reduce":
            # An empty tile, whose result would be the identity, is an error before it gets here.
            return ranges[0] if value.attribute in ("maximum", "minimum") else _WIDE
        if op == "where":
            return Range(min(ranges[1][0], ranges[2][0]), max(ranges[1][1], ranges[2][1]))
        if op in _MONOTONIC:
            corners = list(itertools.starmap(_MONOTONIC[op], itertools.product(*ranges)))
            return Range(min(corners), max(corners))
        return _shrunk(op, ranges)


def _shrunk(op: str, ranges: list[Range]) -> Range:
    """For ops whose result is no larger than an operand."""
    first, last = ranges[0], ranges[-1]
    if op == "absolute":
        return Range(0, first.magnitude)
    if op == "right_shift" or (op == "floor_divide" and last.least >= 0):
        return Range(min(first.least, 0), max(first.greatest, 0))
    if op in ("floor_divide", "fmod"):
        return Range(-first.magnitude, first.magnitude)
    if op == "remainder":
        return Range(min(last.least + 1, 0), max(last.greatest - 1, 0))
    if op == "bitwise_and" and (masks := [each.greatest for each in ranges if each.least >= 0]):
        return Range(0, min(masks))
    if op.startswith("bitwise_") and op != "bitwise_count":
        return NARROW if first.within(NARROW) and last.within(NARROW) else _WIDE
    return _WIDE
