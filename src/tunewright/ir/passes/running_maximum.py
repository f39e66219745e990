"""Computes a product with softmax weights in one pass over blocks of the summed axis.

`dot(e, w)` and `sum(e)`, where `e = exp(x - max(x))`, need all of `x` before their first term.
Here each block is weighted against the highest `x` so far, and the sums shrink when that rises, so
no more than a block of `x` is ever held. A division of `e` by its sum moves behind the product.

It touches only terms that can be computed block by block from arrays that the kernel never writes.
It leaves dead values behind.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tunewright.ir.analysis import ancestors, use_counts, written_arrays
from tunewright.ir.dtypes import is_half
from tunewright.ir.liberties import RUNNING_MAXIMUM, allows
from tunewright.ir.nodes import Axis, Carry, Definition, Loop, Span, Value, walk
from tunewright.ir.rewriter import Rewriter

_VANISHING = -800.0
"""The exponential of anything less is zero in every float type."""


class WeightedSum(NamedTuple):
    scores: Value
    values: Value
    total: Value
    dot: Value
    normalised: bool
    """Whether the weights are divided by their total before the dot."""

    @property
    def axis(self) -> Axis:
        return self.dot.over[0]


def run_maxima(definition: Definition, size: int) -> Definition:
    return _Runner(definition, size).run()


def weighted_sums(definition: Definition) -> dict[Value, WeightedSum]:
    """Each under the later of its two results, before which nothing reads the other."""
    loops = [statement for statement in walk(definition.body) if isinstance(statement, Loop)]
    found = {}
    for block in (definition.body, *(loop.body for loop in loops)):
        values = [statement for statement in block if isinstance(statement, Value)]
        for dot in (value for value in values if value.op == "dot" and len(value.over) == 1):
            if match := _match(dot, values, definition):
                first, last = sorted(map(block.index, (match.total, dot)))
                readers = (s for s in walk(block[first:last]) if block[first] in s.operands)
                nested = any(isinstance(statement, Loop) for statement in block[first:last])
                if not nested and all(reader in dot.operands for reader in readers):
                    found[match.dot if block[last] is dot else match.total] = match
    return found


def _match(dot: Value, block: Sequence[Value], definition: Definition) -> WeightedSum | None:
    for factor, values in (dot.operands, dot.operands[::-1]):
        normalised = factor.op == "divide"
        weights = factor.operands[0] if normalised else factor
        if weights.op != "exp" or weights.operands[0].op != "subtract" or is_half(dot.dtype):
            continue
        (shifted,) = weights.operands
        scores, highest = shifted.operands
        total = next((v for v in block if _reduces(v, "add", weights, dot.over)), None)
        if not total or not _reduces(highest, "maximum", scores, dot.over):
            continue
        uses = use_counts(definition.body)
        expected = {scores: 2, highest: 1, shifted: 1, factor: 1, weights: 2}
        private = all(uses[value] == count for value, count in expected.items())
        match = WeightedSum(scores, values, total, dot, normalised)
        divides_by_total = not normalised or factor.operands[1] is total
        if private and divides_by_total and _can_block(match, definition):
            return match if allows(RUNNING_MAXIMUM, dot.dtype) else None
    return None


def _reduces(value: Value, name: str, operand: Value, over: tuple[Axis, ...]) -> bool:
    reduces = value.op == "reduce" and value.attribute == name
    return reduces and value.operands[0] is operand and value.over == over


def _terms(roots: Sequence[Value], axis: Axis) -> list[Value]:
    return [value for value in ancestors(roots, lambda v: axis in v.axes) if axis in value.axes]


def _can_block(match: WeightedSum, definition: Definition) -> bool:
    written = written_arrays(definition.body)
    return not any(
        term.op in ("bound", "scan", "rename")
        or match.total in term.operands
        or (term.op == "load" and term.attribute in written)
        for term in _terms([match.scores, match.values], match.axis)
    )


class _Runner(Rewriter):
    def __init__(self, definition: Definition, size: int) -> None:
        super().__init__(definition)
        self._size = size
        self._chosen = weighted_sums(definition)

    def value(self, value: Value) -> Value:
        if value not in self._chosen:
            return super().value(value)
        build, match, dtype = self.builder, self._chosen[value], value.dtype
        # The weights add up to at most one, so the sums overflow no sooner than normalised ones.
        share = build.constant(2.0 ** -(2 * match.axis.hint - 1).bit_length(), dtype)
        total, weighted = self._accumulate(match, share)
        # Only scores that are all -inf leave nothing, and their weights are NaN.
        nothing = build.pointwise("equal", total, 0)
        total = build.pointwise("where", nothing, build.constant(math.nan, dtype), total)
        self.values[match.total] = build.pointwise("divide", total, share)
        divisor = total if match.normalised else build.pointwise("where", nothing, total, share)
        self.values[match.dot] = build.pointwise("divide", weighted, divisor)
        return self.values[value]

    def _accumulate(self, match: WeightedSum, share: Value) -> tuple[Value, Value]:
        build, axis, dtype = self.builder, match.axis, match.dot.dtype
        # The least finite number stands for no maximum yet, since -inf less -inf is NaN.
        starts = (np.finfo(dtype).min, match.total), (0, match.total), (0, match.dot)
        state = [
            build.carry(build.broadcast(build.constant(start, dtype), self.new_axes(like.axes)))
            for start, like in starts
        ]
        span = build.span(
            axis.name, build.constant(0), self.new(axis.length), axis.hint, self._size
        )
        values, axes = dict(self.values), dict(self.axes)
        self.axes[axis] = span.axis
        with build.loop([span], state):
            if needed := self._is_needed(match, span, state[0].current):
                inner = [build.carry(carry.current) for carry in state]
                with build.loop(carries=inner, kind="if", condition=needed):
                    build.forget_loads()  # Only a block that is needed is worth packing.
                    self._take_block(match, span, share, inner)
                for outer, carry in zip(state, inner, strict=True):
                    outer.following = carry.final
            else:
                self._take_block(match, span, share, state)
        self.values, self.axes = values, axes
        return state[1].final, state[2].final

    def _in_block(self, root: Value, match: WeightedSum, span: Span) -> Value:
        for term in _terms([root], match.axis):
            counts = term.op == "iota"
            self.values[term] = self.builder.coordinates(span) if counts else super().value(term)
        return self.new(root)

    def _take_block(
        self, match: WeightedSum, span: Span, share: Value, state: Sequence[Carry]
    ) -> None:
        build, (highest, total, weighted), over = self.builder, state, [span.axis]
        scores, values = (self._in_block(v, match, span) for v in (match.scores, match.values))
        peak = build.pointwise("maximum", highest.current, build.reduce("maximum", scores, over))
        weights, shrink = (
            build.pointwise("exp", build.pointwise("subtract", value, peak))
            for value in (scores, highest.current)
        )
        weights = build.pointwise("multiply", weights, share)
        highest.following = peak
        sums = build.reduce("add", weights, over), build.dot(weights, values, over)
        for carry, added in zip((total, weighted), sums, strict=True):
            carry.following = build.pointwise("fma", carry.current, shrink, added)

    def _is_needed(self, match: WeightedSum, span: Span, highest: Value) -> Value | None:
        """If a mask puts one number in place of scores, whether the block can change the sums."""
        build = self.builder
        if match.scores.op != "where":
            return None
        mask, chosen, otherwise = match.scores.operands
        filler = min(otherwise, chosen, key=lambda value: len(value.axes))
        if filler.axes or match.axis not in mask.axes:
            return None
        shown = self._in_block(mask, match, span)
        shown = shown if filler is otherwise else build.pointwise("invert", shown)
        gap = build.pointwise("subtract", self.new(filler), highest)
        vanishes = build.pointwise("less", gap, build.constant(_VANISHING, gap.dtype))
        # A weight of zero makes NaN of an infinite value.
        finite = build.pointwise("isfinite", self._in_block(match.values, match, span))
        reasons = [shown, *(build.pointwise("invert", value) for value in (vanishes, finite))]
        needed = build.reduce("bitwise_or", reasons[0], reasons[0].axes)
        for reason in reasons[1:]:
            found = build.reduce("bitwise_or", reason, reason.axes)
            needed = build.pointwise("bitwise_or", needed, found)
        return needed
