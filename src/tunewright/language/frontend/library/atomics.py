"""Indivisible updates of array elements."""

from __future__ import annotations

from functools import partial
from typing import Any

from tunewright.ir.dtypes import is_half
from tunewright.ir.nodes import Store
from tunewright.language import intrinsics
from tunewright.language.frontend.arithmetic import aligned, site_of
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.indexing import address, stored
from tunewright.language.frontend.library.registry import lowers
from tunewright.language.frontend.values import ArrayView, Tile, describe


def _update(cx: Context, name: str, view: Any, index: Any, *operands: Any) -> Tile:
    if not isinstance(view, ArrayView):
        raise Mistake(
            f"an atomic updates an array, not {describe(view)}",
            "pass the array and the index apart, as in tw.atomic_add(a, i, 1)",
        )
    dtype = view.array.dtype
    if is_half(dtype) or dtype.kind == "b":
        raise Mistake(f"there are no atomics on {dtype}", "use integers, float32 or float64")
    indices, dims = address(cx, view, index)
    tiles = [*(stored(cx, view, each) for each in operands), *(Tile(i, dims) for i in indices)]
    values, dims = aligned(cx, tiles)
    value, *expected = values[: len(operands)]
    # A value that does not vary along an axis still counts once for each step along it.
    spread = {axis for each in values for axis in each.axes}
    value = cx.builder.broadcast(value, [axis for axis in dims if axis and axis not in spread])
    cx.note_access(view, values[len(operands) :], writes=True)
    places = (*view.picked, *values[len(operands) :])
    store = Store(view.array, places, value, site_of(cx, view), atomic=name)
    store.expected = next(iter(expected), None)
    return Tile(cx.builder.atomic(store), dims)


def _simple(name: str, cx: Context, array: Any, index: Any, value: Any) -> Tile:
    return _update(cx, name, array, index, value)


lowers(intrinsics.atomic_add)(partial(_simple, "add"))
lowers(intrinsics.atomic_min)(partial(_simple, "minimum"))
lowers(intrinsics.atomic_max)(partial(_simple, "maximum"))
lowers(intrinsics.atomic_exchange)(partial(_simple, "exchange"))


@lowers(intrinsics.atomic_cas)
def _cas(cx: Context, array: Any, index: Any, expected: Any, value: Any) -> Tile:
    return _update(cx, "cas", array, index, value, expected)
