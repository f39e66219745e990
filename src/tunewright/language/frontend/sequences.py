"""Compile-time sequences: what can be unpacked, unrolled over and indexed."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Any

from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake, NeedsConstant
from tunewright.language.frontend.indexing import read_array, read_tile
from tunewright.language.frontend.values import ArrayView, Space, Tile, describe, is_static

LONGEST_UNROLL = 1024


def elements(cx: Context, given: Any) -> list[Any]:
    if isinstance(given, Space):
        raise Mistake("tw.tiles and tw.grid stand directly in a `for` statement", "loop over it")
    if isinstance(given, ArrayView) and given.shape and given.shape[0].known is not None:
        given = (read_array(cx, view, n) for view in [given] for n in range(view.shape[0].known))
    elif isinstance(given, Tile) and given.dims:
        length = given.dims[0].static if given.dims[0] else 1
        if length is not None:
            given = (read_tile(cx, tile, n) for tile in [given] for n in range(length))
    if not isinstance(given, Iterable):
        raise NeedsConstant(
            f"{describe(given)} has no items that are known at compile time",
            "loop over range(...), tw.tiles(...) or tw.grid(...), and index",
        )
    items = list(islice(given, LONGEST_UNROLL + 1))
    if len(items) > LONGEST_UNROLL:
        raise Mistake(
            f"this would unroll more than {LONGEST_UNROLL} times", "use a `for` loop over a range"
        )
    return items


def subscript(cx: Context, owner: Any, key: Any) -> Any:
    if isinstance(owner, ArrayView):
        return read_array(cx, owner, key)
    if isinstance(owner, Tile):
        return read_tile(cx, owner, key)
    require_static_key(owner, key)
    if not isinstance(owner, tuple | list | dict | str | bytes | range):
        raise Mistake(f"{describe(owner)} cannot be indexed", "index an array, a tile or a tuple")
    return owner[key]


def require_static_key(owner: Any, key: Any) -> None:
    if not is_static(key):
        raise NeedsConstant(
            f"{describe(owner)} cannot be indexed by {describe(key)}",
            "use a compile-time index, or keep the values in a NumPy array",
        )
