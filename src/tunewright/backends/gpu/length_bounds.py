"""Gives a length that only the device knows a bound that the host knows, for sizing scratch.

A slice is no longer than its array, so its length becomes the minimum of the two. Needs the bounds
checks, if there are to be any, since they must see the length as it was.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from tunewright.ir.analysis import is_fixed
from tunewright.ir.nodes import Axis, Block, Definition, Statement, Store, Value, spans_of, walk
from tunewright.ir.rewriter import Rewriter


def bound_lengths(definition: Definition) -> Definition:
    return _Bounder(definition).run()


def _axis_uses(block: Block) -> Counter[Axis]:
    tiles = (each for each in walk(block) if isinstance(each, Value | Store))
    return Counter(axis for tile in tiles for axis in tile.axes)


def _extents_crossed(statement: Statement) -> dict[Axis, Value]:
    """For each axis along which an access goes steadily through a dimension, its extent."""
    if isinstance(statement, Store):
        array = statement.array
    elif isinstance(statement, Value) and statement.op == "load":
        array = statement.attribute
    else:
        return {}
    pairs = () if statement.mask else zip(statement.indices, array.shape, strict=True)
    return {axis: extent for index, extent in pairs for axis in index.axes if index.slope(axis)}


class _Bounder(Rewriter):
    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self._uses = _axis_uses(definition.body)
        tiled = {span.axis.length for span in spans_of(definition)}
        self._open = {
            axis
            for axis in self._uses
            if axis.limit is None and axis.length not in tiled and not is_fixed(axis.length)
        }

    def block(self, block: Block) -> None:
        crossed = {a: e for each in block for a, e in _extents_crossed(each).items()}
        # An access says nothing of the uses of its axis that may run without it.
        uses = _axis_uses(block)
        extents = {a: e for a, e in crossed.items() if a in self._open and uses[a] == self._uses[a]}
        for statement in block:
            for axis in [a for a in extents if a in _axis_uses([statement])]:
                pair = self.new(axis.length), self.new(extents.pop(axis))
                self.axes[axis] = replace(axis, length=self.builder.pointwise("minimum", *pair))
            super().block([statement])
