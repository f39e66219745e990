"""The attributes of arrays, tiles and tile indices."""

from __future__ import annotations

from functools import reduce
from typing import Any

from tunewright.ir.nodes import Value
from tunewright.language.frontend.arithmetic import as_tile, integer
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.library.registry import METHODS
from tunewright.language.frontend.values import ArrayView, Method, Tile, TileIndex, describe

_ATTRIBUTES = ("shape", "size", "ndim", "dtype", "itemsize", "T", "mT")


def extents(cx: Context, owner: Tile | ArrayView) -> list[Value]:
    if isinstance(owner, ArrayView):
        return list(owner.shape)
    return [axis.length if axis else cx.builder.constant(1) for axis in owner.dims]


def attribute(cx: Context, owner: Any, name: str) -> Any:
    if not isinstance(owner, Tile | ArrayView):
        return cx.outside.attribute(owner, name)
    shape = extents(cx, owner)
    dtype = owner.dtype if isinstance(owner, Tile) else owner.array.dtype
    match name:
        case "begin" if isinstance(owner, TileIndex):
            return integer(owner.begin)
        case "end" if isinstance(owner, TileIndex):
            return integer(cx.builder.op("add", owner.begin, shape[0]))
        case "shape":
            return tuple(map(integer, shape))
        case "size":
            one = cx.builder.constant(1)
            return integer(reduce(lambda a, b: cx.builder.op("multiply", a, b), shape, one))
        case "ndim":
            return len(shape)
        case "dtype":
            return dtype
        case "itemsize":
            return dtype.itemsize
        case "T":
            tile = as_tile(cx, owner)
            return Tile(tile.value, tile.dims[::-1], slice_of=tile.slice_of)
        case "mT":
            tile = as_tile(cx, owner)
            if len(tile.dims) < 2:
                raise Mistake(
                    f"{describe(owner)} is no matrix to transpose", "add an axis with None"
                )
            return Tile(tile.value, (*tile.dims[:-2], tile.dims[-1], tile.dims[-2]))
    if name in METHODS:
        return Method(name, owner)
    known = ", ".join(sorted([*_ATTRIBUTES, *METHODS]))
    raise Mistake(f"{describe(owner)} has no attribute `{name}` in a kernel", f"use one of {known}")
