"""Reading and writing by subscript, with NumPy's rules for integer arrays and masks."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.access import aliasing, offsets
from tunewright.graph.tracing.access.shaping import gathered, inverse, transposed
from tunewright.graph.tracing.access.subscripts import Subscript, subscript
from tunewright.graph.tracing.calls import selection_calls  # noqa: F401  (tables)
from tunewright.graph.tracing.facts import same_step
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins import selections
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.operands import all_in_c_order, as_array, assigned, fitted
from tunewright.runtime import host_ops


class Picks(NamedTuple):
    """The elements of a view that integer arrays name."""

    view: ArrayTracer
    indices: dict[int, Node]
    """By axis, and in range."""
    grid: Shape
    """The shape that the indices broadcast to."""
    place: int

    @property
    def _order(self) -> list[int]:
        """Takes the indices' axes from the front to their place in the result."""
        count = len(self.grid)
        others = range(count, count + self.view.ndim - len(self.indices))
        return [*others[: self.place], *range(count), *others[self.place :]]

    @property
    def shape(self) -> Shape:
        others = [n for axis, n in enumerate(self.view.shape) if axis not in self.indices]
        return (*others[: self.place], *self.grid, *others[self.place :])

    def read(self) -> Node:
        return transposed(gathered(self.view.node, self.indices, self.grid), self._order)

    def write(self, value: Node, combine: str | None = None) -> None:
        value = transposed(emit.broadcast(value, self.shape), inverse(self._order))
        self.view.scatter(self.indices, self.grid, value, combine)


def picks(parsed: Subscript) -> Picks:
    view, given, names = parsed.view, dict[int, Any](), dict[int, int]()
    for axis, array in parsed.arrays.items():
        parts = selections.true_places(array) if array.dtype.kind == "b" else (array,)
        given |= enumerate(parts, axis)
        names |= {axis + n: parsed.axes[axis] + n for n in range(len(parts))}
    try:
        grid = np.broadcast_shapes(*(array.shape for array in given.values()))
    except ValueError:
        shapes = ", ".join(str(array.shape) for array in given.values())
        raise IndexError(f"indices of shapes {shapes} do not broadcast") from None
    indices = {axis: _in_range(a, view.shape[axis], names[axis]) for axis, a in given.items()}
    return Picks(view, indices, grid, parsed.place)


def _in_range(indices: Any, extent: int, axis: int) -> Node:
    if type(indices) is ArrayTracer:
        if indices.node not in current().constants.values():
            return offsets.array_position(indices.node, extent, axis)
        indices = current().captured[indices.node][0]
    indices = indices.astype(np.int64)
    for extreme in (indices.min(), indices.max()) if indices.size else ():
        host_ops.position(extreme, extent, axis)
    return as_array(np.where(indices < 0, indices + extent, indices)).node


@traces("ndarray.__getitem__")
def getitem(x: ArrayTracer, index: Any) -> ArrayTracer:
    parsed = subscript(x, index)
    if not parsed.arrays:
        view = parsed.view
        return fresh(view.node, is_scalar=True) if parsed.gives_scalar and not view.shape else view
    if selections.has_one_mask(parsed):
        return selections.select(parsed)
    node = picks(parsed).read()
    # NumPy keeps the indices' axes outermost in memory, wherever they are in the shape.
    sources = [parsed.view, *(a for a in parsed.arrays.values() if type(a) is ArrayTracer)]
    plain = all(type(a) is ArrayTracer or a.flags.c_contiguous for a in parsed.arrays.values())
    c_order = parsed.place == 0 and plain and all_in_c_order(sources)
    return fresh(node, c_order=c_order, is_scalar=parsed.gives_scalar and not node.shape)


@traces("ndarray.__setitem__")
def setitem(x: ArrayTracer, index: Any, value: Any) -> None:
    if x.is_scalar:
        raise TypeError("a NumPy scalar cannot be changed")
    parsed = subscript(x, index)
    if not parsed.arrays:
        if not _is_written_back(parsed.view, value):
            _assign(parsed.view, value, is_element=parsed.gives_scalar and not parsed.view.shape)
        return
    masks = [array for array in parsed.arrays.values() if array.dtype.kind == "b"]
    for mask in masks:
        if type(mask) is ArrayTracer and not _is_same_view(x, mask):
            aliasing.require_apart(x, mask)
    if selections.has_one_mask(parsed) and selections.assign(parsed, value):
        return
    if masks and masks[0].ndim == x.ndim:
        aliasing.require_apart(x, value)
    target, node = picks(parsed), assigned(value, x.dtype)
    if len(node.shape) > len(target.shape) and len(target.shape) < 2:
        refuse("assigning a value with more dimensions than its place is not compiled")
    target.write(fitted(node, target.shape))


def _assign(target: ArrayTracer, value: Any, *, is_element: bool) -> None:
    node = assigned(value, target.dtype)
    if len(node.shape) > target.ndim and (is_element or type(value) in (list, tuple, range)):
        raise ValueError("a sequence has more dimensions than the place that it is assigned to")
    aliasing.require_plain_copy(target, value)
    target.overwrite(fitted(node, target.shape))


def _is_written_back(target: ArrayTracer, value: Any) -> bool:
    """Python ends `x[a:b] += y` by assigning the view that it has changed to itself."""
    return _is_same_view(target, value) and target.buffer.is_written and not target.is_read_only


def _is_same_view(target: ArrayTracer, value: Any) -> bool:
    if type(value) is not ArrayTracer or value.selection or value.buffer is not target.buffer:
        return False
    mine, theirs = target.steps or (), value.steps or ()
    return len(mine) == len(theirs) and all(map(same_step, mine, theirs))
