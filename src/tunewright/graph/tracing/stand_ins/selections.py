"""`x[mask]`, whose length depends on values, kept as the whole array beside its mask.

Pointwise operations, reductions and assignment under the same mask never need that length.
Anything else has the selection made, which takes the mask's values.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.access.shaping import gathered, inverse, transposed
from tunewright.graph.tracing.access.subscripts import Subscript
from tunewright.graph.tracing.facts import same_values
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.operands import assigned
from tunewright.graph.tracing.stand_ins.values import on_values


@dataclass(frozen=True)
class Selection:
    whole: Node
    """What the result would be if the mask's axes stood in for the one that it selects along."""
    mask: Node
    axis: int

    @property
    def ndim(self) -> int:
        return len(self.whole.shape) - len(self.mask.shape) + 1

    @property
    def mask_axes(self) -> range:
        return range(self.axis, self.axis + len(self.mask.shape))

    def lazy(self) -> ArrayTracer:
        return ArrayTracer.selecting(self)

    def made(self) -> ArrayTracer:
        places = [index.node for index in true_places(fresh(self.mask))]
        node = gathered(self.whole, dict(zip(self.mask_axes, places, strict=True)), places[0].shape)
        order = [*range(1, self.axis + 1), 0, *range(self.axis + 1, self.ndim)]
        return fresh(transposed(node, order), c_order=False)

    def where(self, chosen: Node, otherwise: Node) -> Node:
        after = len(self.whole.shape) - self.mask_axes.stop
        mask = emit.reshape(self.mask, (*self.mask.shape, *[1] * after))
        return emit.pointwise("where", mask, chosen, otherwise)

    def matches(self, other: Selection) -> bool:
        is_aligned = self.ndim - self.axis == other.ndim - other.axis
        return is_aligned and same_values(self.mask, other.mask)

    def widened(self, shape: Shape) -> Shape | None:
        """The shape beside `whole` of an array that broadcasts, whatever the selection's length."""
        axis = len(shape) - (self.ndim - self.axis)
        if axis < 0:
            return shape
        if len(shape) > self.ndim or shape[axis] != 1:
            return None
        return (*shape[:axis], *[1] * len(self.mask.shape), *shape[axis + 1 :])


def true_places(mask: Any) -> tuple[Any, ...]:
    if type(mask) is np.ndarray:
        return np.atleast_1d(mask).nonzero()
    reason = "a selection by a mask has a length that depends on values"
    return tuple(on_values(reason, np.nonzero, mask if mask.shape else mask[None]))


def has_one_mask(parsed: Subscript) -> bool:
    first, *others = parsed.arrays.values()
    return not others and type(first) is ArrayTracer and first.dtype.kind == "b" and first.ndim > 0


def _selection(parsed: Subscript) -> tuple[Selection, list[int]]:
    """Also gives the order in which it has the view's axes."""
    ((axis, mask),) = parsed.arrays.items()
    masked = range(axis, axis + mask.ndim)
    others = [each for each in range(parsed.view.ndim) if each not in masked]
    order = [*others[: parsed.place], *masked, *others[parsed.place :]]
    return Selection(transposed(parsed.view.node, order), mask.node, parsed.place), order


def select(parsed: Subscript) -> ArrayTracer:
    return _selection(parsed)[0].lazy()


def assign(parsed: Subscript, value: Any) -> bool:
    """Returns False, having done nothing, if the value must be as long as the selection."""
    target, order = _selection(parsed)
    source = value.selection if type(value) is ArrayTracer else None
    if source is not None:
        if source.ndim > target.ndim or not target.matches(source):
            return False
        node = emit.cast(source.whole, parsed.view.dtype)
    else:
        node = assigned(value, parsed.view.dtype)
        if (shape := target.widened(node.shape)) is None:
            return False
        node = emit.reshape(node, shape)
    changed = target.where(emit.broadcast(node, target.whole.shape), target.whole)
    parsed.view.overwrite(transposed(changed, inverse(order)))
    return True
