"""Packs neighbouring terms of a narrow integer matrix product into words, two to each.

A dot of int32 whose operands are widened from 16 bits or fewer becomes a dot of half the length,
marked `PAIRS`, and a plain one for the last term of an odd length. It leaves dead values behind.
"""

from __future__ import annotations

import numpy as np

from tunewright.ir.analysis import volume
from tunewright.ir.nodes import PAIRS, Axis, Definition, Value
from tunewright.ir.passes.block_reductions import blockable_reductions, blocked_terms
from tunewright.ir.rewriter import Rewriter

_SHORTEST = 16
_FEWEST_USES = 8
"""Packing a word must pay for itself in the products that share it."""


def pair_dots(definition: Definition) -> Definition:
    return _Pairer(definition, narrow_products(definition)).run()


def narrow_products(definition: Definition) -> set[Value]:
    return set(filter(_is_narrow_product, blockable_reductions(definition)))


def _is_narrow_product(value: Value) -> bool:
    if value.op != "dot" or value.dtype != np.int32 or len(value.over) != 1:
        return False
    return value.over[0].hint >= _SHORTEST and all(
        operand.op == "cast"
        and np.can_cast(operand.operands[0].dtype, np.int16)
        and volume(axis for axis in value.axes if axis not in operand.axes) >= _FEWEST_USES
        for operand in value.operands
    )


class _Pairer(Rewriter):
    def __init__(self, definition: Definition, chosen: set[Value]) -> None:
        super().__init__(definition)
        self._chosen = chosen

    def value(self, value: Value) -> Value:
        if value not in self._chosen:
            return super().value(value)
        build, op = self.builder, self.builder.pointwise
        (whole,) = self.new_axes(value.over)
        count, odd = op("right_shift", whole.length, 1), op("bitwise_and", whole.length, 1)
        pairs = Axis(whole.name, count, whole.hint // 2, whole.limit and whole.limit // 2)
        first = op("multiply", build.iota(pairs), 2)
        lows = self._operands(value, pairs, first)
        highs = self._operands(value, pairs, op("add", first, 1))
        words = tuple(
            op("bitwise_or", op("bitwise_and", low, 0xFFFF), op("left_shift", high, 16))
            for low, high in zip(lows, highs, strict=True)
        )
        axes = self.new_axes(value.axes)
        total = build.add(Value("dot", words, value.dtype, axes, PAIRS, (pairs,)))
        if odd.known == 0:
            return total
        rest = Axis(whole.name, odd, 1, 1)
        last = op("add", op("subtract", whole.length, odd), build.iota(rest))
        left, right = self._operands(value, rest, last)
        return op("add", total, build.dot(left, right, [rest]))

    def _operands(self, dot: Value, along: Axis, positions: Value) -> list[Value]:
        """The dot's operands at these positions of the axis that it sums over."""
        values, axes = dict(self.values), dict(self.axes)
        self.axes[dot.over[0]] = along
        for term in blocked_terms(dot):
            self.values[term] = positions if term.op == "iota" else super().value(term)
        operands = [self.new(operand) for operand in dot.operands]
        self.values, self.axes = values, axes
        return operands
