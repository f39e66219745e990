"""Where a section lies in the global one."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
Positions = NDArray[np.int64]


class Region(NamedTuple):
    """The outer product of the positions along each axis. None is named twice."""

    axes: tuple[range | Positions, ...]
    subscript: tuple[Any, ...]
    """Selects the region from an array."""
    shape: Shape
    """Of what the subscript selects, so without the axes that an integer removes."""

    @property
    def extents(self) -> Shape:
        return tuple(map(len, self.axes))

    def place_of(self, index: Shape) -> Shape | None:
        """Where a global index is among the region's own positions, if it is."""
        place = []
        for axis, position in zip(self.axes, index, strict=True):
            positions = axis if isinstance(axis, range) else axis.tolist()
            if position not in positions:
                return None
            place.append(positions.index(position))
        return tuple(place)


def sliced(subscript: Any, shape: Shape) -> Region:
    """The region of a NumPy subscript, of slices, integers and perhaps an ellipsis."""
    items = list(subscript) if isinstance(subscript, tuple) else [subscript]
    for item in items:
        is_integer = isinstance(item, int | np.integer) and not isinstance(item, bool)
        if not (is_integer or isinstance(item, slice) or item is ...):
            raise TypeError(f"a region is made of slices and integers, not {type(item).__name__}")
    if ... not in items:
        items.append(...)
    selected = np.broadcast_to(False, shape)[tuple(items)].shape  # NumPy raises what it would.
    gap = items.index(...)
    items[gap : gap + 1] = [slice(None)] * (len(shape) - len(items) + 1)
    axes = tuple(_positions(item, extent) for item, extent in zip(items, shape, strict=True))
    return Region(axes, (*items, ...), selected)


def listed(rows: Positions, rest: Shape) -> Region:
    """Some positions of the first axis, and all of the others."""
    return Region((rows, *map(range, rest)), (rows,), (len(rows), *rest))


def _positions(item: Any, extent: int) -> range:
    if isinstance(item, slice):
        return range(extent)[item]
    position = operator.index(item) % extent
    return range(position, position + 1)
