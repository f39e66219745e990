"""Snapshots of arrays, taken while tasks run.

Only *settled* bytes count: those that no unfinished task may write. They cannot change under the
snapshot, and the others are seen when their last writer has ended.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tunewright.backends.arrays import address_of
from tunewright.runtime.overlap import may_overlap
from tunewright.tuning.checking.copies import mirrored_layouts
from tunewright.tuning.checking.values import Array, same_bytes, without_repeats


class Snapshot(NamedTuple):
    view: Array
    values: Array
    settled: Array | bool
    """For each byte of each element."""

    def restore(self, mirror: Array) -> None:
        np.copyto(bytes_of(mirror), bytes_of(self.values), where=self.settled)

    def expected(self, mirror: Array) -> Array:
        """What the mirror should hold."""
        if self.settled is True:
            return self.values
        merged = mirror.copy()
        self.restore(merged)
        return merged


class Snapshots:
    def __init__(self) -> None:
        self.views: dict[Hashable, Array] = {}
        """One for each layout that was seen. They keep their addresses from being used again."""
        self._writers = Counter[int]()
        self._by_id: dict[int, Array] = {}
        self._latest: dict[int, Array] = {}

    def view_of(self, array: Array) -> Array:
        """A view that keeps its layout, even if the array is reshaped in place."""
        key = address_of(array), array.dtype, array.shape, array.strides
        if key not in self.views:
            view = self.views[key] = array.view(np.ndarray)
            self._by_id[id(view)] = view
        return self.views[key]

    def begin_writes(self, views: Iterable[Array]) -> None:
        self._writers.update(map(id, views))

    def end_writes(self, views: Iterable[Array]) -> None:
        self._writers -= Counter(map(id, views))

    def take(self, view: Array) -> Snapshot | None:
        """None if nothing of it is settled. Values that have not changed are not stored again."""
        if id(view) in self._writers or not view.nbytes:
            return None
        unsettled = [self._by_id[key] for key in self._writers]
        unsettled = [other for other in unsettled if may_overlap(view, other)]
        values = self._latest.get(id(view))
        if values is None or not same_bytes(values, view):
            values = self._latest[id(view)] = _copy(view)
        return Snapshot(view, values, _outside(view, unsettled) if unsettled else True)


def bytes_of(array: Array) -> Array:
    """A view with one more axis."""
    return array[..., None].view(np.uint8)


def element_of(array: Array, index: Iterable[Any]) -> Array:
    """A view, with no axes."""
    view: Array = array[(*index, ...)]
    return view


def _copy(view: Array) -> Array:
    return np.broadcast_to(without_repeats(view).copy(), view.shape)


def _outside(view: Array, others: list[Array]) -> Array:
    own, *marks = mirrored_layouts([view, *others])
    for mark in marks:
        bytes_of(mark)[...] = 1
    return np.logical_not(bytes_of(own))
