"""Runs a program on a device that has memory of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from tunewright.backends.arrays import DeviceArray, download
from tunewright.backends.at_home import HOME_COPY
from tunewright.backends.protocol import LoadedKernel, Memory
from tunewright.runtime.arena import share_buffers
from tunewright.runtime.execute import launch_on_host, resolve
from tunewright.runtime.profiling import switch
from tunewright.runtime.program import Launch, Program, Switch, View
from tunewright.runtime.residence.staging import Fetch, Staged, overwrite
from tunewright.support.counters import count
from tunewright.support.errors import DeviceError

Batch = list[tuple[LoadedKernel, Sequence[Any]]]


class DeviceRun:
    """One call, with its arrays in place on the device. `allocate` gives its fresh buffers."""

    def __init__(
        self,
        program: Program,
        bound: Sequence[Any],
        allocate: Callable[[int], Any] | None = None,
        fetch: Fetch | None = None,
    ) -> None:
        assert program.memory is not None
        self.program, self.memory = program, program.memory
        shared, sizes = share_buffers(program)
        buffers = list(map(allocate or self.memory.allocate, sizes))
        fresh = enumerate(program.allocations, program.first_allocation)
        self.values = [
            *bound,
            *(DeviceArray(self.memory, buffers[shared[slot]], *layout) for slot, layout in fresh),
        ]
        at_home = [view for view in program.views if type(self.values[view.slot]) is np.ndarray]
        written = {view for launch in program.launches for view in launch.written}
        self.staged = Staged(self.memory, at_home, written, self.values, fetch)

    def arguments(self, launch: Launch) -> list[Any]:
        twins = self.staged.arrays
        return [
            twins[each] if type(each) is View and each in twins else resolve(each, self.values)
            for each in launch.arguments
        ]

    def batch(self, launches: Iterable[Launch]) -> Batch:
        return [(_current(launch.kernel), self.arguments(launch)) for launch in launches]

    def launch_all(self) -> None:
        home = HOME_COPY.get()
        with home.lent() if home else nullcontext():
            self._launch_all()

    def _launch_all(self) -> None:
        count("launches", len(self.program.launches))
        for is_here, launches in groupby(self.program.launches, self._is_here):
            if is_here:
                own = list(launches)
                _hand_over(self.memory, own, self.batch(own))
                continue
            for launch in launches:
                launch_anywhere(launch, self.arguments(launch))

    def _is_here(self, launch: Launch) -> bool:
        return launch.memory is self.memory

    def results(self) -> tuple[Any, ...]:
        """They stay on the device if the arguments are there."""
        arrays = (self.values[slot] for slot in self.program.results)
        return tuple(arrays if self.program.is_resident else map(_brought_home, arrays))

    def run(self) -> tuple[Any, ...]:
        _then_copy_back(self.launch_all, self.staged)
        return self.results()


def launch_anywhere(launch: Launch, arguments: Sequence[Any]) -> None:
    """Launches a kernel on arrays that are not on its device, by way of the host's memory."""
    values = [download(each) if type(each) is DeviceArray else each for each in arguments]
    views = {
        n: View(n, value.dtype, 0, value.shape, value.strides)
        for n, value in enumerate(values)
        if type(value) is np.ndarray
    }
    try:
        if launch.memory is None:
            launch_on_host(launch, values)
            return
        memory = launch.memory
        staged = Staged(memory, views.values(), [views[n] for n in launch.stores], values)
        twins = [staged.arrays[views[n]] if n in views else each for n, each in enumerate(values)]
        batch: Batch = [(_current(launch.kernel), twins)]
        _then_copy_back(partial(_hand_over, memory, [launch], batch), staged)
    finally:
        for n in launch.stores:
            if type(arguments[n]) is DeviceArray:
                overwrite(arguments[n], values[n])


def _hand_over(memory: Memory, launches: Sequence[Launch], batch: Batch) -> None:
    if log := switch.log:
        for launch, each in zip(launches, batch, strict=True):
            log.run(launch, partial(memory.run, [each]))
    else:
        memory.run(batch)


def _then_copy_back(work: Callable[[], None], staged: Staged) -> None:
    """What a kernel wrote before it raised reaches the caller, as it does on the CPU."""
    try:
        work()
    except DeviceError:
        raise
    except Exception:
        staged.copy_back()
        raise
    staged.copy_back()


def _current(kernel: LoadedKernel) -> LoadedKernel:
    return kernel.current() if isinstance(kernel, Switch) else kernel


def _brought_home(array: DeviceArray) -> Any:
    """As on the CPU, a result owns its data."""
    return download(array).copy(order="K")
