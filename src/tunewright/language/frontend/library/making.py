"""Functions that make tiles, and those that only rearrange their dimensions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tunewright.ir.nodes import Axis
from tunewright.language import intrinsics
from tunewright.language.frontend.arithmetic import as_index, as_tile, cast, converted
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.library.registry import lowers
from tunewright.language.frontend.values import Tile, TileIndex, as_dtype, static_integer


def _dimension(cx: Context, item: Any) -> Axis | None:
    if isinstance(item, TileIndex):
        return item.span.axis
    length = as_index(cx, item, "each item of a shape, unless it is a tile index,")
    if (length.known or 0) < 0:
        raise Mistake(f"a tile cannot have the length {length.known}", "use a length of 0 or more")
    return cx.axes.counted(length)


@lowers(intrinsics.full, np.full)
def _full(cx: Context, shape: Any, fill_value: Any, dtype: Any = None) -> Tile:
    items = shape if isinstance(shape, tuple | list) else [shape]
    dims = cx.axes.distinct([_dimension(cx, item) for item in items])
    fill = as_tile(cx, fill_value)
    fill = fill if dtype is None else converted(cx, fill, as_dtype(dtype))
    return Tile(cx.axes.fitted(fill, dims, cx.site), dims)


@lowers(intrinsics.zeros, np.zeros, np.empty)
def _zeros(cx: Context, shape: Any, dtype: Any = np.float64) -> Tile:
    return _full(cx, shape, 0.0, dtype)


@lowers(np.ones)
def _ones(cx: Context, shape: Any, dtype: Any = np.float64) -> Tile:
    return _full(cx, shape, 1.0, dtype)


@lowers(np.full_like)
def _full_like(cx: Context, a: Any, fill_value: Any, dtype: Any = None) -> Tile:
    like = as_tile(cx, a)
    fill = converted(cx, as_tile(cx, fill_value), like.dtype if dtype is None else as_dtype(dtype))
    return Tile(cx.axes.fitted(fill, like.dims, cx.site), like.dims)


@lowers(np.zeros_like, np.empty_like)
def _zeros_like(cx: Context, a: Any, dtype: Any = None) -> Tile:
    return _full_like(cx, a, 0, dtype)


@lowers(np.ones_like)
def _ones_like(cx: Context, a: Any, dtype: Any = None) -> Tile:
    return _full_like(cx, a, 1, dtype)


@lowers(np.arange)
def _arange(cx: Context, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tile:
    op, stride = cx.builder.op, static_integer(step, "the step")
    if stride == 0:
        raise Mistake("the step is zero", "use another step")
    ends = (0, start) if stop is None else (start, stop)
    first, last = (as_index(cx, end, "a bound of np.arange") for end in ends)
    reach = cx.axes.distance(first, last) if stride > 0 else cx.axes.distance(last, first)
    axis = cx.axes.counted(op("floor_divide", op("add", reach, abs(stride) - 1), abs(stride)))
    value = op("add", first, op("multiply", cx.builder.iota(axis), stride)) if axis else first
    tile = Tile(value, (axis,))
    return tile if dtype is None else cast(cx, tile, as_dtype(dtype))


def positions(axis: Any, rank: int) -> tuple[int, ...]:
    items = axis if isinstance(axis, tuple | list) else [axis]
    numbers = [static_integer(item, "an axis") for item in items]
    if not all(-rank <= number < rank for number in numbers):
        raise Mistake(
            f"axis {axis} is out of range for a tile of {rank} dimensions", "name one of its axes"
        )
    return normalize_axis_tuple(numbers, rank)


@lowers(np.transpose, method="transpose")
def _transpose(cx: Context, a: Any, *axes: Any) -> Tile:
    tile = as_tile(cx, a)
    rank = len(tile.dims)
    order = positions(axes[0] if len(axes) == 1 else axes, rank) if axes else range(rank)[::-1]
    if len(order) != rank:
        raise Mistake(f"the tile has {rank} axes, not {len(order)}", "name each axis once")
    return Tile(tile.value, tuple(tile.dims[n] for n in order))


@lowers(np.swapaxes, method="swapaxes")
def _swapaxes(cx: Context, a: Any, axis1: Any, axis2: Any) -> Tile:
    tile = as_tile(cx, a)
    dims = list(tile.dims)
    (first,), (second,) = positions(axis1, len(dims)), positions(axis2, len(dims))
    dims[first], dims[second] = dims[second], dims[first]
    return Tile(tile.value, tuple(dims))


@lowers(np.expand_dims)
def _expand_dims(cx: Context, a: Any, axis: Any) -> Tile:
    tile = as_tile(cx, a)
    (n,) = positions(axis, len(tile.dims) + 1)
    return Tile(tile.value, (*tile.dims[:n], None, *tile.dims[n:]))
