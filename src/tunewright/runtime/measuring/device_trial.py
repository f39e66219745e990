"""Runs one program as the tuner's candidate on a device: checked at home, and timed there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import address_of, download
from tunewright.backends.protocol import Memory
from tunewright.runtime.program import Program
from tunewright.runtime.residence.device_run import DeviceRun
from tunewright.runtime.residence.staging import uploaded
from tunewright.tuning.timing.gpu import SelfTimed

_NO_ANSWER = 0xA5


class Uploads:
    """The device's copies of the arguments on which all of one tuning's candidates run.

    It goes by address, so what it has seen must not change between runs.
    """

    def __init__(self) -> None:
        self._kept: dict[tuple[int, int], tuple[NDArray[np.uint8], Any]] = {}

    def fetch(self, memory: Memory, data: NDArray[np.uint8], is_written: bool) -> Any:
        place = address_of(data), data.size
        if place not in self._kept:
            self._kept[place] = data, uploaded(memory, data)
        buffer = self._kept[place][1]
        if not is_written:
            return buffer
        return memory.copy(buffer, 0, data.size) if data.size else memory.allocate(0)


def allocate_spoilt(memory: Memory, size: int) -> Any:
    """Recycled memory may hold another candidate's right answer."""
    return uploaded(memory, np.full(size, _NO_ANSWER, np.uint8))


class DeviceTrial(SelfTimed):
    """`bind` gives the values of a call's slots. Without `uploads` it keeps nothing there."""

    def __init__(
        self, program: Program, bind: Callable[..., Sequence[Any]], uploads: Uploads | None
    ) -> None:
        assert program.memory is not None
        self._program, self._memory, self._bind = program, program.memory, bind
        self._uploads = uploads

    def __call__(self, /, *args: Any) -> Any:
        spoilt = partial(allocate_spoilt, self._memory)
        run = DeviceRun(self._program, self._bind(*args), spoilt, self._fetch_if_only_read)
        self.last_ns = self._memory.time(run.launch_all)
        run.staged.copy_back()
        return tuple(download(run.values[slot]) for slot in self._program.results)

    def time_calls(self, calls: int, args: Sequence[Any], changes_arguments: bool) -> float:
        uploads, total = self._uploads or Uploads(), 0.0
        bound, in_a_row = self._bind(*args), 1 if changes_arguments else calls
        for _ in range(calls // in_a_row):
            run = DeviceRun(self._program, bound, None, uploads.fetch)
            batch = run.batch(self._program.launches)
            total += self._memory.time(partial(self._repeat, batch, in_a_row))
        return total

    def _repeat(self, batch: Sequence[Any], calls: int) -> None:
        for _ in range(calls):
            self._memory.run(list(batch))

    def _fetch_if_only_read(self, memory: Memory, data: NDArray[np.uint8], is_written: bool) -> Any:
        if is_written or self._uploads is None:
            return uploaded(memory, data)
        return self._uploads.fetch(memory, data, is_written)
