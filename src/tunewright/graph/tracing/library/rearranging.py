"""Repeats, windows, diagonals and triangles."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from tunewright.graph.tracing import emit
from tunewright.graph.tracing.library.creation import diagonal_numbers, tri
from tunewright.graph.tracing.library.parts import (
    as_ndarray,
    fixed,
    replaced,
    traced,
    unit_steps,
)
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import fresh
from tunewright.graph.tracing.stand_ins.scalars import pin
from tunewright.runtime.views import ViewStep


@traces("np.repeat", "ndarray.repeat")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    x, counts = traced(a), fixed(repeats, "the count of repeats")
    if axis is None or not x.shape:
        x, axis = x.ravel(), 0 if axis is None else axis
    along = normalize_axis_index(pin(axis), x.ndim)
    extent = x.shape[along]
    if np.size(counts) != 1:
        sources = np.repeat(np.arange(extent), counts)
        return x[(*[slice(None)] * along, sources)].copy()
    count = np.repeat(np.empty((min(extent, 1), 0)), counts, 0).shape[0]
    single = emit.reshape(x.node, replaced(x.shape, along, extent, 1))
    spread = emit.broadcast(single, replaced(x.shape, along, extent, count))
    return fresh(emit.reshape(spread, replaced(x.shape, along, extent * count)))


@traces("np.tile")
def _tile(A: Any, reps: Any) -> Any:
    x, given = as_ndarray(A), fixed(reps, "the count of tiles")
    counts = [operator.index(each) for each in (given if np.ndim(given) else [given])]
    if min(counts, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    shape = (*[1] * (len(counts) - x.ndim), *x.shape)
    pairs = list(zip((*[1] * (x.ndim - len(counts)), *counts), shape, strict=True))
    if all(count == 1 for count in counts):
        return np.copy(x).reshape(shape)
    single = emit.reshape(x.node, tuple(n for extent in shape for n in (1, extent)))
    spread = emit.broadcast(single, tuple(n for pair in pairs for n in pair))
    return fresh(emit.reshape(spread, tuple(count * extent for count, extent in pairs)))


@traces("np.broadcast_arrays")
def _broadcast_arrays(*args: Any, subok: Any = False) -> Any:
    arrays = [as_ndarray(each) for each in args]
    shape = np.broadcast_shapes(*(each.shape for each in arrays))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)


@traces("np.lib.stride_tricks.sliding_window_view")
def _sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: Any = False, writeable: Any = False
) -> Any:
    if writeable:
        refuse("a writeable sliding window is not compiled")
    array, axis = as_ndarray(x), pin(axis)
    shape = sliding_window_view(
        np.broadcast_to(False, array.shape), fixed(window_shape, "a window"), axis
    ).shape
    every = range(array.ndim)
    slid = every if axis is None else normalize_axis_tuple(axis, array.ndim, allow_duplicate=True)
    steps = tuple(unit_steps(array.ndim, each) for each in (*every, *slid))
    return array.viewed(ViewStep("window", shape, steps))


@traces("np.diagonal", "ndarray.diagonal")
def _diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    x, above = traced(a), operator.index(fixed(offset, "a diagonal"))
    shape = np.broadcast_to(False, x.shape).diagonal(above, pin(axis1), pin(axis2)).shape
    row, column = normalize_axis_tuple(pin((axis1, axis2)), x.ndim)
    corner = [slice(None)] * x.ndim
    corner[column if above > 0 else row] = slice(abs(above), None)
    others = [unit_steps(x.ndim, axis) for axis in range(x.ndim) if axis not in (row, column)]
    steps = (*others, unit_steps(x.ndim, row, column))
    return x[tuple(corner)].viewed(ViewStep("window", shape, steps))


@traces("np.trace", "ndarray.trace")
def _trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return _diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


@traces("np.diag")
def _diag(v: Any, k: Any = 0) -> Any:
    x, above = traced(v), operator.index(fixed(k, "a diagonal"))
    if x.ndim == 2:
        return _diagonal(x, above)
    if x.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    side = x.size + abs(above)
    by_column = np.pad(x, (max(above, 0), max(-above, 0))) if above else x
    return np.where(diagonal_numbers(side, side) == above, by_column, np.zeros((), x.dtype))


def _on_or_below(x: Any, k: Any) -> Any:
    """A vector stands for each row of a square matrix."""
    return tri(x.shape[-2:][0], x.shape[-1], k, bool)


@traces("np.tril")
def _tril(m: Any, k: Any = 0) -> Any:
    x = traced(m)
    return np.where(_on_or_below(x, k), x, np.zeros((), x.dtype))


@traces("np.triu")
def _triu(m: Any, k: Any = 0) -> Any:
    x = traced(m)
    return np.where(_on_or_below(x, k - 1), np.zeros((), x.dtype), x)
