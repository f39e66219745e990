"""Subscripts of arrays, which load and store, and of tiles, which pick and reshape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tunewright.ir.dtypes import BOOL, INT64
from tunewright.ir.nodes import Axis, Fail, Value
from tunewright.language.frontend.arithmetic import (
    as_index,
    as_tile,
    converted,
    load,
    narrowed,
    site_of,
)
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.values import (
    ArrayView,
    Dims,
    Step,
    Tile,
    TileIndex,
    describe,
    is_number,
    show_dims,
    static_integer,
    working_dtype,
)

_WHOLE = slice(None)


def items_of(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_scalar(item: Any) -> bool:
    return is_number(item) or (isinstance(item, Tile) and not item.dims)


def _completed(items: Sequence[Any], rank: int, owner: Any) -> list[Any]:
    """The items with a slice for each dimension that is left out."""
    given = sum(item is not None and item is not ... for item in items)
    if given > rank or sum(item is ... for item in items) > 1:
        raise Mistake(
            f"too many indices: {describe(owner)} has {rank} dimension{'s' * (rank != 1)}",
            "give one index for each dimension, and one `...` at most",
        )
    gap = next((n for n, item in enumerate(items) if item is ...), len(items))
    return [*items[:gap], *[_WHOLE] * (rank - given), *items[gap + 1 :]]


def _position(cx: Context, item: Any, extent: Value) -> Value:
    position = as_index(cx, item, "an index")
    from_the_end = is_number(item) and not isinstance(item, Step) and item < 0
    return cx.builder.op("add", extent, position) if from_the_end else position


def _sliced(cx: Context, item: slice, extent: Value, taken: Dims) -> tuple[Value, Axis | None]:
    """The positions that a slice covers, along an axis that is not taken."""
    op = cx.builder.op
    step = 1 if item.step is None else static_integer(item.step, "a slice's step")
    if step == 0:
        raise Mistake("a slice's step is zero", "use another step")
    zero = cx.builder.constant(0)
    ends = (zero, extent) if step > 0 else (op("subtract", extent, 1), cx.builder.constant(-1))
    start, stop = (
        default if given is None else _position(cx, given, extent)
        for given, default in zip((item.start, item.stop), ends, strict=True)
    )
    reach = cx.axes.distance(start, stop) if step > 0 else cx.axes.distance(stop, start)
    axis = cx.axes.counted(op("floor_divide", op("add", reach, abs(step) - 1), abs(step)))
    if axis is None:
        return start, None
    axis = cx.axes.unused(axis, taken)
    return op("add", start, op("multiply", cx.builder.iota(axis), step)), axis


def _index_tile(cx: Context, item: Any) -> Tile:
    tile = as_tile(cx, item) if isinstance(item, Tile | ArrayView) else None
    if tile is None or tile.dtype.kind not in "iu":
        raise Mistake(
            f"an array cannot be indexed by {describe(item)}",
            "index by integers, tile indices, slices or integer tiles; for a mask, use np.where",
        )
    return tile if tile.dtype == INT64 else Tile(cx.builder.cast(tile.value, INT64), tile.dims)


def address(cx: Context, view: ArrayView, key: Any) -> tuple[list[Value], Dims]:
    """An index for each of the view's dimensions, and the shape of what they select."""
    items = _completed(items_of(key), len(view.shape), view)
    tiles = {
        n: _index_tile(cx, item)
        for n, item in enumerate(items)
        if not (item is None or isinstance(item, slice) or _is_scalar(item))
    }
    # Tiles along one loop each make an outer product. The others broadcast together, as in NumPy.
    joint = [n for n, t in tiles.items() if len(t.dims) > 1 or not cx.axes.is_tiled(t.dims[0])]
    shared = cx.axes.common([tiles[n].dims for n in joint], cx.site) if joint else ()
    reserved = (*shared, *(axis for tile in tiles.values() for axis in tile.dims))
    indices: list[Value] = []
    dims: list[Axis | None] = []
    plain: list[Axis] = []
    for n, item in enumerate(items):
        if item is None:
            dims.append(None)
        elif isinstance(item, slice):
            positions, axis = _sliced(cx, item, view.shape[len(indices)], (*dims, *reserved))
            indices.append(positions)
            dims.append(axis)
        elif n not in tiles:
            indices.append(_position(cx, item, view.shape[len(indices)]))
        elif n in joint:
            indices.append(cx.axes.along(tiles[n], shared))
            dims += [a for a in shared if n == joint[0] and (a is None or a not in dims)]
        else:
            (axis,) = tiles[n].axes
            if isinstance(item, TileIndex):
                axis = cx.axes.unused(axis, (*dims, *reserved)) if axis in plain else axis
                plain.append(axis)
            indices.append(cx.axes.along(tiles[n], (axis,)))
            dims += [] if axis in dims else [axis]
    return indices, tuple(dims)


def read_array(cx: Context, view: ArrayView, key: Any) -> Tile | ArrayView:
    items = items_of(key)
    if len(items) < len(view.shape) and all(map(_is_scalar, items)):
        picked = (_position(cx, *pair) for pair in zip(items, view.shape, strict=False))
        return ArrayView(view.array, (*view.picked, *picked), view.alias)
    tile = load(cx, view, *address(cx, view, key))
    if tile.dims and not any(
        isinstance(item, Tile | ArrayView) and not _is_scalar(item) for item in items
    ):
        tile.slice_of = view.alias or view.array.name
    return tile


def stored(cx: Context, view: ArrayView, given: Any) -> Tile:
    """A value converted as NumPy's assignment converts it."""
    captured = cx.outside.captured.get(ArrayView(view.array))
    if captured is not None and not captured.flags.writeable:
        raise Mistake(f"{describe(view)} is read-only", "write to a writable array")
    tile, dtype = as_tile(cx, given), view.array.dtype
    if working_dtype(dtype) == dtype:
        return converted(cx, tile, dtype)
    return Tile(narrowed(cx, tile.value, dtype), tile.dims)


def write_array(cx: Context, view: ArrayView, key: Any, given: Any) -> None:
    indices, dims = address(cx, view, key)
    value = cx.axes.fitted(stored(cx, view, given), dims, cx.site)
    if not set(value.axes) <= {axis for index in indices for axis in index.axes}:
        raise Mistake("several values are stored in one element", "reduce the tile first")
    cx.note_access(view, indices, writes=True)
    cx.builder.store(view.array, [*view.picked, *indices], value, site_of(cx, view))


def _require_within(cx: Context, position: Value, length: Value) -> None:
    op = cx.builder.op
    inside = cx.builder.both(op("greater_equal", position, 0), op("less", position, length))
    if inside.known is False:
        raise Mistake("the index is outside the tile", "use an index below the tile's length")
    texts = (f"{cx.site}: index ", " is out of range for a tile of length ", "")
    cx.builder.require(inside, Fail("bounds", texts, (position, length)))


def _length(cx: Context, axis: Axis | None) -> Value:
    return axis.length if axis else cx.builder.constant(1)


def _keeps(item: Any, axis: Axis | None) -> bool:
    if isinstance(item, TileIndex):
        return item.span.axis is axis and item.begin is item.span.start
    return isinstance(item, slice) and item == _WHOLE


def read_tile(cx: Context, tile: Tile, key: Any) -> Tile:
    value, remaining = tile.value, list(tile.dims)
    dims: list[Axis | None] = []
    for item in _completed(items_of(key), len(tile.dims), tile):
        axis = None if item is None else remaining.pop(0)
        if item is None or _keeps(item, axis):
            dims.append(axis)
            continue
        length = _length(cx, axis)
        if isinstance(item, slice):
            positions, part = _sliced(cx, item, length, (*tile.dims, *dims))
            dims.append(part)
            _require_slice_within(cx, positions, part, length)
        elif _is_scalar(item):
            positions = _position(cx, item, length)
            _require_within(cx, positions, length)
        else:
            raise Mistake(
                f"a tile of shape {show_dims(tile.dims)} cannot be indexed by {describe(item)}",
                "index the array that it came from; a tile takes integers, slices and None",
            )
        value = cx.builder.resampled(value, axis, positions) if axis else value
    return Tile(value, tuple(dims), slice_of=tile.slice_of if dims else "")


def _require_slice_within(cx: Context, positions: Value, axis: Axis | None, length: Value) -> None:
    if axis is None:
        _require_within(cx, positions, length)
        return
    builder = cx.builder
    steps = (builder.constant(0), builder.op("subtract", axis.length, 1))
    ends = [builder.resampled(positions, axis, step) for step in steps]
    filled = builder.op("greater", axis.length, 0)
    with builder.loop(kind="if", condition=filled):
        for end in ends if filled.known is not False else ():
            _require_within(cx, end, length)


def updated_tile(cx: Context, tile: Tile, key: Any, given: Any) -> Tile:
    """The tile as `tile[key] = given` leaves it."""
    builder = cx.builder
    chosen, dims = builder.constant(True, BOOL), []
    items = _completed(items_of(key), len(tile.dims), tile)
    for item, axis in zip(items, tile.dims, strict=False):
        if _keeps(item, axis):
            dims.append(axis)
        elif _is_scalar(item):
            position = _position(cx, item, _length(cx, axis))
            _require_within(cx, position, _length(cx, axis))
            if axis:
                chosen = builder.both(chosen, builder.op("equal", builder.iota(axis), position))
        else:
            raise Mistake(
                "parts of a tile are assigned by integers and `:` only",
                "build the new tile with np.where",
            )
    value = cx.axes.fitted(converted(cx, as_tile(cx, given), tile.dtype), tuple(dims), cx.site)
    return Tile(value if chosen.known else builder.select(chosen, value, tile.value), tile.dims)
