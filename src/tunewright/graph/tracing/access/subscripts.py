"""Reads a subscript, and takes the view that its integers, slices and new axes name."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing.access import offsets
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.operands import as_array, assigned, holds_array
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer, pin
from tunewright.ir.dtypes import INT64
from tunewright.runtime import host_ops
from tunewright.runtime.views import ViewStep

_WHOLE = slice(None)


class Subscript(NamedTuple):
    view: ArrayTracer
    """With the axes that arrays index still whole."""
    arrays: dict[int, Any]
    """Integer and boolean arrays, traced or constant, by the first axis of the view they index."""
    axes: dict[int, int]
    """For each of those, the axis of the array itself, which an error names."""
    place: int
    """How many of the view's other axes precede those of the indices in the result."""
    gives_scalar: bool


def subscript(x: ArrayTracer, index: Any) -> Subscript:
    items = [_item(item) for item in (index if issubclass(type(index), tuple) else (index,))]
    ellipses = sum(item is ... for item in items)
    spare = x.ndim - sum(map(_axes_taken, items))
    if spare < 0 or ellipses > 1:
        raise IndexError(f"the subscript does not suit an array of {x.ndim} dimensions")

    cut = _Cut(x)
    arrays: dict[int, Any] = {}
    axes: dict[int, int] = {}
    advanced: list[tuple[int, int]] = []  # Where each such item is, and its axis in the view.
    for number, item in enumerate(items if ellipses else [*items, ...]):
        axis = len(cut.shape)
        if item is None:
            cut.shape.append(1)
        elif item is ...:
            cut.keep(spare)
        elif type(item) is slice:
            cut.slice(item)
        elif _is_integer(item):
            advanced.append((number, axis))
            cut.pick(item)
        else:
            advanced.append((number, axis))
            arrays[axis], axes[axis] = item, len(cut.windows)
            cut.keep_for(item)
    adjacent = bool(advanced) and advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    place = advanced[0][1] if adjacent else 0
    return Subscript(x.viewed(*cut.steps()), arrays, axes, place, not ellipses)


class _Cut:
    """The view, as it is gathered axis by axis."""

    def __init__(self, x: ArrayTracer) -> None:
        self._extents = x.shape
        self._shifts: list[tuple[int, Node, int]] = []
        self._lengths: dict[int, int] = {}
        self.windows: list[range] = []
        self.shape: list[int] = []

    def keep(self, count: int) -> None:
        for _ in range(count):
            self.slice(_WHOLE)

    def keep_for(self, array: Any) -> None:
        if array.dtype.kind != "b":
            self.keep(1)
        elif array.shape:
            self.keep(array.ndim)
            if tuple(self.shape[-array.ndim :]) != array.shape:
                raise IndexError(f"a mask of shape {array.shape} does not match the array")
        else:
            self.shape.append(1)

    def slice(self, item: slice) -> None:
        extent = self._extents[len(self.windows)]
        if type(item.start) is NumberTracer and offsets.slides(item):
            start, window = offsets.sliding_window(item, extent)
            if window:
                self._shift(start, window.step, len(window))
            else:
                self.windows.append(window)
        else:
            window = range(extent)[item]
            self.windows.append(window)
        self.shape.append(len(window))

    def pick(self, item: Any) -> None:
        axis = len(self.windows)
        extent = self._extents[axis]
        if type(item) is ArrayTracer:
            self._shift(offsets.array_position(item.node, extent, axis), 1, 1)
        elif offsets.varies(item):
            self._shift(offsets.number_position(item, extent, axis), 1, 1)
        else:
            start = host_ops.position(item, extent, axis)
            self.windows.append(range(start, start + 1))

    def _shift(self, start: Node, step: int, length: int) -> None:
        axis = len(self.windows)
        self._shifts.append((axis, start, step))
        self._lengths[axis] = length
        self.windows.append(range(self._extents[axis]))

    def steps(self) -> list[ViewStep]:
        steps = []
        shape = tuple(map(len, self.windows))
        window = tuple([(w.start if w else 0, w.step if len(w) > 1 else 1) for w in self.windows])
        if shape != self._extents or window.count((0, 1)) < len(window):
            steps.append(ViewStep("slice", shape, window))
        if self._shifts:
            shape = tuple(self._lengths.get(axis, extent) for axis, extent in enumerate(shape))
            steps.append(ViewStep("shift", shape, tuple(self._shifts)))
        if tuple(self.shape) != shape:
            steps.append(ViewStep("reshape", tuple(self.shape)))
        return steps


def _item(item: Any) -> Any:
    """None, an ellipsis, a slice, an integer, or an array of integers or bools."""
    kind = type(item)
    if kind is slice or kind is int or item is None or item is ...:
        return item
    if kind in (list, tuple, range, bool, np.bool_):
        if holds_array(item):
            item = as_array(item)
        elif _lists_run_time_places(item):
            item = fresh(assigned(item, INT64))
        else:
            item = np.array(pin(item))
            item = item if item.size else item.astype(np.intp)
    elif issubclass(kind, np.ndarray) and kind is not np.ndarray:
        refuse(f"an index of type {kind.__name__} is not compiled")
    elif kind is NumberTracer and issubclass(item.__class__, int | np.integer):
        return item
    elif kind not in (ArrayTracer, np.ndarray):
        return operator.index(item)
    if item.dtype.kind not in "biu":
        raise IndexError(f"an array of {item.dtype} cannot be an index")
    return item


def _lists_run_time_places(item: Any) -> bool:
    if type(item) not in (list, tuple) or any(e.__class__ not in (int, np.int64) for e in item):
        return False
    return any(map(offsets.varies, item))


def _is_integer(item: Any) -> bool:
    if type(item) is ArrayTracer:
        return item.is_scalar and item.dtype.kind != "b"
    return type(item) is not np.ndarray


def _axes_taken(item: Any) -> int:
    if item is None or item is ...:
        return 0
    is_mask = type(item) in (ArrayTracer, np.ndarray) and item.dtype.kind == "b"
    return int(item.ndim) if is_mask else 1
