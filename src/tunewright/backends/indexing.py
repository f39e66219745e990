"""Basic indexing, as a change of layout."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np


def indexed(
    shape: tuple[int, ...], strides: tuple[int, ...], index: Any
) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    """The view's shape and strides, and the offset of its first element."""
    items = [_basic(item) for item in (index if type(index) is tuple else (index,))]
    np.broadcast_to(False, shape)[*items]  # NumPy says what is wrong with it, if anything.
    if ... not in items:
        items.append(...)
    unnamed = len(shape) - sum(item not in (None, ...) for item in items)
    at = items.index(...)
    items[at : at + 1] = [slice(None)] * unnamed
    dimensions = zip(shape, strides, strict=True)
    kept, offset = [], 0
    for item in items:
        if item is None:
            kept.append((1, 0))
            continue
        extent, stride = next(dimensions)
        chosen = range(extent)[item]
        if isinstance(chosen, range):
            kept.append((len(chosen), stride * chosen.step))
            chosen = chosen.start if chosen else 0
        offset += chosen * stride
    return tuple(extent for extent, _ in kept), tuple(stride for _, stride in kept), offset


def _basic(item: Any) -> Any:
    if item is None or item is ... or type(item) is slice:
        return item
    if isinstance(item, int | np.integer) and type(item) is not bool:
        return operator.index(item)
    raise TypeError(
        f"an array on a device takes integers and slices as indices, not {type(item).__name__}; "
        "bring it home with np.asarray"
    )
