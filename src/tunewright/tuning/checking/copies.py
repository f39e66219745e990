"""Private copies of a call's arguments, laid out like the originals.

Arrays whose bytes overlap are rebuilt inside one buffer, so strides, aliasing and alignment are
what the real call would meet. The originals are only ever read.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tunewright.support.errors import TuneError
from tunewright.tuning.checking.compare import identical
from tunewright.tuning.checking.readable import readable
from tunewright.tuning.checking.values import (
    Array,
    is_plain_array,
    leaves,
    same_bytes,
    without_repeats,
)

_PAGE = 4096


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def leaves(self) -> dict[str, Any]:
        return dict([*leaves(self.args, "args"), *leaves(self.kwargs, "kwargs")])


class Changes(NamedTuple):
    """What a run did to its arguments: which arrays it wrote, and whether it changed the rest."""

    arrays: tuple[int, ...] = ()
    objects: bool = False

    def __bool__(self) -> bool:
        return bool(self.arrays) or self.objects


class Copies:
    def __init__(self, args: tuple[Any, ...], kwargs: Mapping[str, Any] | None) -> None:
        self.original = Call(tuple(args), dict(kwargs or {}))
        found = self.original.leaves().values()
        self._modules = {id(leaf): leaf for leaf in found if isinstance(leaf, ModuleType)}
        self._sources = list({id(leaf): leaf for leaf in found if is_plain_array(leaf)}.values())
        self._mirrors = mirrored_layouts(self._sources)
        # Writable views of each array's own elements, and the values that they should hold.
        self.pairs = [
            (without_repeats(mirror), without_repeats(source))
            for mirror, source in zip(self._mirrors, self._sources, strict=True)
        ]
        self.restore()

    def changes(self) -> Changes:
        written = tuple(n for n, pair in enumerate(self.pairs) if not same_bytes(*pair))
        then, now = self.original.leaves(), self.call.leaves()
        same = then.keys() == now.keys() and all(
            now[path] is self._views.get(id(leaf)) and now[path].shape == leaf.shape
            if is_plain_array(leaf)
            else identical(readable(now[path]), readable(leaf))
            for path, leaf in then.items()
        )
        return Changes(written, not same)

    def is_writable(self, index: int) -> bool:
        return self._views[id(self._sources[index])].flags.writeable

    def restore(self, changes: Changes | None = None) -> None:
        """Undo the given changes, or any that there could be."""
        for index in range(len(self.pairs)) if changes is None else changes.arrays:
            np.copyto(*self.pairs[index])
        if changes is None or changes.objects:
            self._rebuild()

    def _rebuild(self) -> None:
        self._views: dict[int, Array] = {}
        for mirror, source in zip(self._mirrors, self._sources, strict=True):
            view = self._views[id(source)] = mirror.view()
            # Unlike `flags.writeable`, this does not warn for `np.broadcast_arrays` results.
            view.flags.writeable = not source.__array_interface__["data"][1]
        try:
            self.call: Call = copy.deepcopy(self.original, {**self._modules, **self._views})
        except Exception as problem:
            raise TuneError(
                f"Trials run on copies of the arguments, and these cannot be copied ({problem}). "
                "Tune with arguments that can, such as those of an input generator."
            ) from problem


def mirrored_layouts(sources: list[Array]) -> list[Array]:
    """Writable arrays with the same layout, in fresh memory."""
    mirrors = {id(each): np.empty_like(each, subok=False) for each in sources if not each.nbytes}
    for start, end, group in _overlapping([each for each in sources if each.nbytes]):
        # Untouched pages take no memory, so the gaps of a sparse slice are cheap.
        buffer = np.zeros(end - start + _PAGE, np.uint8)
        shift = (start - _address(buffer)) % _PAGE
        for each in group:
            offset = shift + _address(each) - start
            mirrors[id(each)] = np.ndarray(each.shape, each.dtype, buffer, offset, each.strides)
    return [mirrors[id(each)] for each in sources]


def _overlapping(arrays: list[Array]) -> list[tuple[int, int, list[Array]]]:
    spans: list[tuple[int, int, list[Array]]] = []
    for array in sorted(arrays, key=byte_bounds):
        start, end = byte_bounds(array)
        group = [array]
        if spans and start < spans[-1][1]:
            start, earlier_end, earlier = spans.pop()
            end, group = max(end, earlier_end), [*earlier, array]
        spans.append((start, end, group))
    return spans


def _address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])
