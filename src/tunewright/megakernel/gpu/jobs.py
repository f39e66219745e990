"""Runs a kernel's script at submission, which gives the job of each slot that a launch takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from tunewright.backends.arrays import DeviceArray, address_of
from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.backends.gpu.script import Dispatch
from tunewright.backends.protocol import LoadedKernel, Memory
from tunewright.megakernel.gpu.cuts import Cut, cut
from tunewright.megakernel.gpu.routines import MODEST, ROUND, Routine, Source
from tunewright.runtime.compile_cache import origin_of
from tunewright.runtime.program import Switch
from tunewright.support.errors import DeviceError

_MOST_KNOWN = 1024


class Obstacle(DeviceError):
    """Why something cannot be a task."""


class Job(NamedTuple):
    routine: Routine
    tiles: int
    numbers: list[int]
    """Its cells, but for the places of its arrays."""
    arrays: Sequence[Any]

    def cells(self, place: Callable[[Any], int]) -> list[int]:
        """`place` gives the bytes from the heap's start to an array."""
        cells, is_round = self.numbers.copy(), self.routine.is_round
        for array, cell in zip(self.arrays, self.routine.source.places, strict=True):
            cells[cell] = place(array) // (ROUND if is_round else array.dtype.itemsize)
        return cells


class Allocator:
    """Stands for a memory, and notes the buffers that it gives."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self.buffers = memory, list[Any]()
        self.address = memory.address

    def allocate(self, size: int) -> Any:
        self.buffers.append(self._memory.allocate(size))
        return self.buffers[-1]


class Jobs:
    def __init__(self, backend: GpuBackend) -> None:
        self._backend, self._memory = backend, backend.memory()
        self._known: dict[Hashable, list[Job]] = {}
        """In place of arrays, these have their positions among the launch's arguments."""

    def cut(self, loaded: LoadedKernel) -> Cut:
        origin = origin_of(loaded.current() if isinstance(loaded, Switch) else loaded)
        assert origin
        found = cut(*origin, self._backend)
        if found.obstacle:
            raise Obstacle(found.obstacle)
        return found

    def of(self, kernel: Cut, arguments: Sequence[Any], allocator: Allocator) -> Iterator[Job]:
        """It raises the failure of a check that needs no array's values."""
        key = kernel, *map(self._outline, arguments)
        if (known := self._known.get(key)) is not None:
            for routine, tiles, numbers, positions in known:
                yield Job(routine, tiles, numbers, [arguments[n] for n in positions])
            return
        for argument in arguments:
            _check_alignment(argument)
        jobs, places = [], {id(argument): n for n, argument in enumerate(arguments)}
        for dispatch in kernel.script.dispatches(arguments, cast(Memory, allocator)):
            jobs.append(_job(kernel.sources[dispatch.phase], dispatch))
            yield jobs[-1]
        arrays = [id(each) for each in arguments if not isinstance(each, np.generic)]
        if len({*arrays}) == len(arrays) and all(id(a) in places for j in jobs for a in j.arrays):
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            self._known[key] = [j._replace(arrays=[places[id(a)] for a in j.arrays]) for j in jobs]

    def _outline(self, argument: Any) -> Hashable:
        if isinstance(argument, np.generic):
            return argument.tobytes()
        if type(argument) is DeviceArray and argument.memory is not self._memory:
            raise Obstacle(f"an array is on {argument.device}; move it with tw.to_device")
        return argument.shape, argument.strides, address_of(argument) % ROUND


def _check_alignment(array: Any) -> None:
    if not isinstance(array, np.generic) and array.size:
        steps = (step for n, step in zip(array.shape, array.strides, strict=True) if n > 1)
        if any(each % array.dtype.itemsize for each in (address_of(array), *steps)):
            raise Obstacle(f"an array of {array.dtype} is not aligned; pass a copy")


def _job(source: Source, dispatch: Dispatch) -> Job:
    if (tiles := math.prod(dispatch.tiles)) > MODEST:
        raise Obstacle(f"one of its loops has over {MODEST:,} tiles")
    routine, arguments = source.routine_for(dispatch.arguments), dispatch.arguments
    numbers = [cell.number(arguments) // routine.unit(cell) for cell in source.cells]
    return Job(routine, tiles, [*numbers, *dispatch.tiles], arguments[: len(source.places)])
