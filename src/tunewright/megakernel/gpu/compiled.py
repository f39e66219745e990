"""The ring program for some routines, loaded on a device."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tunewright.backends.arrays import DeviceArray
from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.ir.nodes import Array
from tunewright.megakernel.gpu.program import POINTS_IN_GROUP, build_program
from tunewright.megakernel.gpu.routines import Routine
from tunewright.runtime.compile_cache import load_kernel
from tunewright.runtime.kernel import Kernel
from tunewright.support.memo import Memo

_MOST_KEPT_ROUTINES = 32

Buffers = Mapping[str, tuple[Any, int]]
"""For each table and the heap, its buffer and its size in bytes."""


def ring_kernel(backend: GpuBackend, routines: Sequence[Routine]) -> Kernel:
    definition = build_program(routines, resident=backend.has_pointers)
    return Kernel(definition, "int64" if backend.has_pointers else "int32")


class LoadedRing:
    def __init__(self, backend: GpuBackend, routines: tuple[Routine, ...]) -> None:
        self._memory, self._has_pointers = backend.memory(), backend.has_pointers
        self.numbers = {routine: number for number, routine in enumerate((None, *routines))}
        kernel = ring_kernel(backend, routines)
        wanted = (each.source.threads for each in routines if not each.source.by_points)
        threads = max([POINTS_IN_GROUP, *wanted])
        self._parameters = kernel.definition.parameters
        self._longest = max((routine.longest for routine in routines), default=1)
        self.kernel: Any = load_kernel(kernel, backend, backend.ring_options(threads))

    def arguments(self, buffers: Buffers, **scalars: int) -> list[Any]:
        return [
            self._view(each, *buffers[each.name])
            if isinstance(each, Array)
            else np.int32(scalars[each.attribute])
            for each in self._parameters
        ]

    def _view(self, array: Array, buffer: Any, size: int) -> DeviceArray:
        """With pointers, a length only tells how much scratch memory a slice may need."""
        item = array.dtype.itemsize
        first, *others = strides = tuple(item * (stride or 0) for stride in array.strides)
        length = self._longest if self._has_pointers else size // first
        rest = [first // item] if array.name != "heap" and others else [1] * len(others)
        return DeviceArray(self._memory, buffer, array.dtype, (length, *rest), strides)


_loaded: Memo[tuple[GpuBackend, int, tuple[Routine, ...]], LoadedRing] = Memo(64)


def ring_with(backend: GpuBackend, needed: Iterable[Any], present: LoadedRing | None) -> LoadedRing:
    """It keeps the present one's routines, if they are few, so that it seldom changes again."""
    own = dict.fromkeys(filter(None, needed))
    if present and own.keys() <= present.numbers.keys():
        return present
    both = dict.fromkeys(filter(None, present.numbers if present else ())) | own
    routines = tuple(both if len(both) <= _MOST_KEPT_ROUTINES else own)
    key = backend, id(backend.memory()), routines
    return _loaded.get(key, lambda: LoadedRing(backend, routines))
