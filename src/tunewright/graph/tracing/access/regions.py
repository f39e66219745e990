"""Turns a write through a chain of views into the new contents of the array beneath them.

Slices, transposes and new axes compose into one region, so that they cost one `update` or
`scatter`, which touches only the elements that are written.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.access.shaping import (
    counting_along,
    long_axes,
    stepped,
    transposed,
    view_node,
    with_shape,
)
from tunewright.runtime.views import ViewStep


class Span(NamedTuple):
    """The elements that a view takes along one dimension of its base."""

    start: int
    step: int
    extent: int
    axis: int | None
    """The view's axis that runs along it, unless the extent is 1."""
    shift: Node | None = None
    """A run-time number that is added to the start."""

    def coordinate(self, index: Node | None) -> Node:
        if self.shift is None:
            return stepped(self.start, self.step, index)
        return stepped(stepped(self.start, 1, self.shift), self.step, index)

    def covers(self, extent: int) -> bool:
        return (self.start, self.step, self.extent, self.shift) == (0, 1, extent, None)

    def misses(self, other: Span) -> bool:
        mine, theirs = (range(s.start, s.start + s.step * s.extent, s.step) for s in (self, other))
        return self.shift is other.shift and not any(index in theirs for index in mine)


class Region(NamedTuple):
    spans: tuple[Span, ...]
    shape: Shape
    """The view's."""

    @classmethod
    def whole(cls, shape: Shape) -> Region:
        spans = (Span(0, 1, n, None if n == 1 else axis) for axis, n in enumerate(shape))
        return cls(tuple(spans), shape)

    def then(self, step: ViewStep) -> Region | None:
        """The region of a further view, if that is still a region of the same base."""
        if step.op == "slice":
            spans = [_sliced(span, step) for span in self.spans]
        elif step.op == "shift":
            spans = [_shifted(span, step) for span in self.spans]
        elif moves := self._axis_moves(step):
            spans = [span._replace(axis=moves[span.axis]) for span in self.spans]
        else:
            return None
        return Region(tuple(spans), step.shape)

    def _axis_moves(self, step: ViewStep) -> dict[int | None, int | None] | None:
        if step.op == "transpose":
            return {None: None, **{old: new for new, old in enumerate(step.attribute)}}
        old, new = long_axes(self.shape), long_axes(step.shape)
        if step.op == "reshape" and [self.shape[a] for a in old] == [step.shape[a] for a in new]:
            return {None: None, **dict(zip(old, new, strict=True))}
        return None

    def assigned(self, base: Node, value: Node) -> Node:
        """The base, with this region holding a value of the view's shape."""
        if any(span.shift for span in self.spans):
            return self.scattered(base, {}, (), value, None)
        value = with_shape(self._in_base_order(value, 0, ()), tuple(s.extent for s in self.spans))
        if all(map(Span.covers, self.spans, base.shape)):
            return value
        window = tuple((span.start, span.step) for span in self.spans)
        return emit.node("update", [base, value], base.shape, base.dtype, window)

    def scattered(
        self,
        base: Node,
        indices: Mapping[int, Node],
        shape: Shape,
        value: Node,
        combine: str | None,
    ) -> Node:
        """Writes at indices for some of the view's axes.

        The value has the indices' shape, followed by the view's other axes.
        """
        if not base.shape:
            region = self._replace(spans=(Span(0, 1, 1, None),))
            changed = region.scattered(emit.reshape(base, (1,)), indices, shape, value, combine)
            return emit.reshape(changed, ())
        named = len(self.spans)
        while named > 1 and self._is_whole(named - 1, base, indices):
            named -= 1
        leading = self.spans[:named]
        spread = [span for span in leading if span.axis is not None and span.axis not in indices]
        grid = (*shape, *(span.extent for span in spread))
        padded = {
            axis: emit.reshape(index, index.shape and (*index.shape, *[1] * len(spread)))
            for axis, index in indices.items()
        }
        along: dict[int | None, Node] = {
            span.axis: counting_along(grid, len(shape) + n) for n, span in enumerate(spread)
        }
        along |= padded.items()
        coordinates = [span.coordinate(along.get(span.axis)) for span in leading]
        for axis, index in padded.items():
            if self.shape[axis] == 1:
                # Such an index can only be zero, but must still be checked.
                coordinates[0] = emit.pointwise("add", coordinates[0], index)
        value = self._in_base_order(value, len(shape), tuple(indices))
        operands = [base, with_shape(value, (*grid, *base.shape[named:]))]
        operands += [emit.broadcast(coordinate, grid) for coordinate in coordinates]
        return emit.node("scatter", operands, base.shape, base.dtype, combine)

    def _is_whole(self, dimension: int, base: Node, indices: Mapping[int, Node]) -> bool:
        span = self.spans[dimension]
        return span.covers(base.shape[dimension]) and span.axis not in indices

    def _in_base_order(self, value: Node, kept: int, absent: Sequence[int]) -> Node:
        """Orders the view's axes, which follow `kept` others, as the base has them."""
        present = [axis for axis in range(len(self.shape)) if axis not in absent]
        order = [kept + present.index(span.axis) for span in self.spans if span.axis in present]
        if order == sorted(order):
            return value
        units = [axis for axis in range(kept, len(value.shape)) if axis not in order]
        return transposed(value, [*range(kept), *order, *units])


def _sliced(span: Span, step: ViewStep) -> Span:
    if span.axis is None:
        return span
    start, stride = step.attribute[span.axis]
    return _narrowed(span._replace(start=span.start + span.step * start), stride, step.shape)


def _shifted(span: Span, step: ViewStep) -> Span:
    for axis, start, stride in step.attribute:
        if axis == span.axis:
            shift = stepped(span.shift or 0, span.step, start)
            return _narrowed(span._replace(shift=shift), stride, step.shape)
    return span


def _narrowed(span: Span, stride: int, shape: Shape) -> Span:
    assert span.axis is not None
    if shape[span.axis] == 1:
        return span._replace(step=1, extent=1, axis=None)
    return span._replace(step=span.step * stride, extent=shape[span.axis])


def region_of(shape: Shape, steps: Sequence[ViewStep]) -> tuple[Region, Sequence[ViewStep]]:
    """The region that the first steps make, and the steps that are left."""
    region = Region.whole(shape)
    for number, step in enumerate(steps):
        if (narrower := region.then(step)) is None:
            return region, steps[number:]
        region = narrower
    return region, ()


def changed_through(
    base: Node, steps: Sequence[ViewStep], change: Callable[[Region, Node], Node]
) -> Node:
    """The base, after `change` has made a new node from the last region and the node under it."""
    region, rest = region_of(base.shape, steps)
    if not rest:
        return change(region, base)
    view = base
    for step in steps[: len(steps) - len(rest)]:
        view = view_node(view, step)
    changed = changed_through(view_node(view, rest[0]), rest[1:], change)
    return region.assigned(base, _undone(rest[0], view, changed))


def _undone(step: ViewStep, before: Node, after: Node) -> Node:
    """What `before` must hold for the step to give `after`."""
    if step.op == "reshape":
        return with_shape(after, before.shape)
    if step.op == "window":
        return _into_window(step, before, after)
    parts = [
        after if part == step.op else view_node(before, ViewStep(part, before.shape))
        for part in ("real", "imag")
    ]
    return emit.node("complex", parts, before.shape, before.dtype)


def _into_window(step: ViewStep, base: Node, value: Node) -> Node:
    coordinates = []
    for dimension in range(len(base.shape)):
        total: Node | int = 0
        for axis, strides in enumerate(step.attribute):
            if strides[dimension]:
                total = stepped(total, strides[dimension], counting_along(step.shape, axis))
        coordinates.append(emit.broadcast(stepped(total, 1, None), step.shape))
    return emit.node("scatter", [base, value, *coordinates], base.shape, base.dtype)
