"""Puts all of a function's axes in one order, so that operands line up without transposes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from tunewright.backends.triton.schedule.blocks import accesses, block_size
from tunewright.ir.nodes import Axis, Block, Store, Value, joined_axes, walk


class Dimensions:
    """The order is that of the arrays' dimensions where they agree, and a store's where not."""

    def __init__(self, body: Block) -> None:
        values = (statement for statement in walk(body) if isinstance(statement, Value))
        self._earlier: dict[Axis, set[Axis]] = {a: set() for v in values for a in v.axes}
        for access in sorted(accesses(body), key=lambda each: not isinstance(each, Store)):
            for first, second in combinations(joined_axes(access.indices), 2):
                self._put_before(first, second)
        order = sorted(self._earlier, key=lambda axis: len(self._earlier[axis]))
        self._ranks = {axis: rank for rank, axis in enumerate(order)}

    def _put_before(self, first: Axis, second: Axis) -> None:
        if second not in self._earlier[first]:
            for axis, earlier in self._earlier.items():
                if axis is second or second in earlier:
                    earlier |= {first, *self._earlier[first]}

    def __contains__(self, axis: Axis) -> bool:
        return axis in self._ranks

    def of(self, axes: Sequence[Axis]) -> list[Axis]:
        """The dimensions of a tensor along these axes."""
        return sorted((axis for axis in axes if axis.static != 1), key=self._ranks.__getitem__)

    def shape(self, axes: Sequence[Axis]) -> list[int]:
        return [block_size(axis) for axis in self.of(axes)]

    def lined_up(self, text: str, axes: Sequence[Axis], among: Sequence[Axis]) -> str:
        """With a dimension of length one for each axis that it lacks."""
        own, wanted = self.of(axes), self.of(among)
        if not own or own == wanted:
            return text
        return f"{text}[{', '.join(':' if axis in own else 'None' for axis in wanted)}]"

    def spread(self, text: str, axes: Sequence[Axis], among: Sequence[Axis]) -> str:
        if self.of(axes) == self.of(among):
            return text
        return f"tl.broadcast_to({self.lined_up(text, axes, among)}, {self.shape(among)})"


def permuted(text: str, present: Sequence[Axis], wanted: Sequence[Axis]) -> str:
    order = tuple(map(present.index, wanted))
    if list(present) == list(wanted):
        return text
    return f"tl.trans({text})" if order == (1, 0) else f"tl.permute({text}, {order})"
