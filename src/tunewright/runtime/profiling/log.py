"""The process's log of launches, which native calls and the Python path both add to."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.runtime.program import Label, Launch
from tunewright.support.system import MONOTONIC_CLOCK, monotonic_ns
from tunewright.tuning.progress import in_trial

CAPACITY = 1 << 20
"""The most launches that are kept from each of the two paths."""
START, DURATION, LABEL, THREAD = range(4)


class Mark(NamedTuple):
    """A moment, with the launches that each path had offered by then."""

    time_ns: int
    native: int
    python: int


class Log:
    """There is one, which lasts: a native call may still be writing when a profile has ended."""

    def __init__(self) -> None:
        self._numbers: dict[Label, int] = {}
        self._lock = threading.RLock()
        self._native = np.zeros((CAPACITY, 4), np.int64)
        self._native_length = np.zeros(1, np.int64)
        self._python: list[tuple[int, int, int, int]] = []
        self._python_length = 0
        self.thread_names: dict[int, str] = {}

    @property
    def labels(self) -> list[Label]:
        """By their numbers."""
        return list(self._numbers)

    def number_of(self, label: Label) -> int:
        with self._lock:
            return self._numbers.setdefault(label, len(self._numbers))

    @cached_property
    def native_entry(self) -> int | None:
        """The address of the routine that times a kernel, if this system can load it."""
        from tunewright.backends.cpu.native import loader
        from tunewright.backends.cpu.native.routines.timing import timed

        if MONOTONIC_CLOCK is None:
            return None
        supplied = {
            "log_clock": MONOTONIC_CLOCK,
            "log_capacity": len(self._native),
            "log_rows": loader.keep_forever(self._native).ctypes.data,
            "log_length": loader.keep_forever(self._native_length).ctypes.data,
        }
        with suppress(loader.MissingSymbolError):
            return loader.load_routines([timed], supplied)[timed]
        return None

    def run(self, launch: Launch, work: Callable[[], object]) -> None:
        """Does the launch's work, and logs it. On a device, that means waiting for it."""
        if in_trial():
            work()
            return
        start, duration = monotonic_ns(), None
        try:
            if launch.memory is None:
                work()
            else:
                duration = round(launch.memory.time(work))
        finally:
            duration = monotonic_ns() - start if duration is None else duration
            self._add(start, duration, launch.label)

    def _add(self, start: int, duration: int, label: Label) -> None:
        with self._lock:
            self._python_length += 1
            thread = threading.get_ident()
            self.thread_names[thread] = threading.current_thread().name
            if len(self._python) < CAPACITY:
                self._python.append((start, duration, self.number_of(label), thread))

    def clear(self) -> None:
        with self._lock:
            self._native_length[0] = self._python_length = 0
            self._python, self.thread_names = [], {}

    def mark(self) -> Mark:
        return Mark(monotonic_ns(), int(self._native_length[0]), self._python_length)

    def since(self, first: Mark) -> tuple[NDArray[np.int64], int]:
        """The launches that have started and ended since, in order, and how many found no room."""
        last = self.mark()
        python = np.array(self._python[first.python : last.python], np.int64).reshape(-1, 4)
        rows = np.concatenate([self._native[first.native : last.native], python])
        dropped = last.native - first.native + last.python - first.python - len(rows)
        rows = rows[rows[:, START] >= first.time_ns]  # A row still being written has an old start.
        return rows[np.argsort(rows[:, START], kind="stable")], dropped
