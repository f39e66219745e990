"""`tw.profile`, with its table and its Chrome trace."""

from __future__ import annotations

import json
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.runtime.profiling import switch
from tunewright.runtime.profiling.log import CAPACITY, DURATION, LABEL, THREAD, Log, Mark
from tunewright.runtime.program import Label
from tunewright.support import markup
from tunewright.support.markup import tag
from tunewright.tuning.records.record import format_time

_HEADINGS = "kernel", "device", "launches", "total", "median", "share", "what"
_NUMERIC = range(2, 6)


class KernelTime(NamedTuple):
    name: str
    device: str
    summary: str
    launches: int
    total_ns: int
    median_ns: float


def _kernel_time(label: Label, times: NDArray[np.int64]) -> KernelTime:
    figures = len(times), int(times.sum()), float(np.median(times))
    return KernelTime(label.name, label.device, label.summary, *figures)


class Profile:
    """It is filled in when its block ends."""

    def __init__(self) -> None:
        self.kernels: tuple[KernelTime, ...] = ()
        """The one that took most time comes first."""
        self.dropped = 0
        """Launches that the log had no room for, and that no figure counts."""
        self._rows = np.zeros((0, 4), np.int64)
        self._labels: list[Label] = []
        self._thread_names: dict[int, str] = {}
        self._start_ns = self._wall_ns = 0

    def _fill(self, log: Log, first: Mark) -> None:
        self._start_ns, self._wall_ns = first.time_ns, log.mark().time_ns - first.time_ns
        self._rows, self.dropped = log.since(first)
        self._labels = log.labels
        alive = {thread.ident or 0: thread.name for thread in threading.enumerate()}
        self._thread_names = log.thread_names | alive
        ordered = self._rows[np.argsort(self._rows[:, LABEL])]
        numbers, starts = np.unique(ordered[:, LABEL], return_index=True)
        kernels = [
            _kernel_time(self._labels[n], times)
            for n, times in zip(numbers, np.split(ordered[:, DURATION], starts)[1:], strict=True)
        ]
        self.kernels = tuple(sorted(kernels, key=lambda each: -each.total_ns))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace, with a track for each thread and device."""
        with open(path, "w", encoding="ascii") as file:
            file.write('{"displayTimeUnit": "ns", "otherData": {"version": 1}, "traceEvents": [')
            for number, event in enumerate(self._events()):
                file.write((",\n" if number else "\n") + json.dumps(event))
            file.write("\n]}\n")

    def _events(self) -> Iterator[dict[str, Any]]:
        process, tracks = os.getpid(), dict[tuple[int, str], int]()
        details = [
            {"summary": label.summary, "lines": list(map(str, label.lines))}
            for label in self._labels
        ]
        threads = np.unique(self._rows[:, THREAD]).tolist()
        for start, duration, number, thread in self._rows.tolist():
            label = self._labels[number]
            device = "" if label.device in ("cpu", "numpy") else label.device
            is_new = (thread, device) not in tracks
            place = {"pid": process, "tid": tracks.setdefault((thread, device), len(tracks) + 1)}
            if is_new:
                name = self._thread_names.get(thread) or f"thread {threads.index(thread) + 1}"
                title = f"{device}, from {name}" if device else name
                yield {"name": "thread_name", "ph": "M", **place, "args": {"name": title}}
            span = {"ph": "X", "ts": (start - self._start_ns) / 1e3, "dur": duration / 1e3}
            yield {
                "name": label.name,
                "cat": label.device,
                **span,
                **place,
                "args": details[number],
            }

    def _headline(self) -> str:
        total = sum(each.total_ns for each in self.kernels)
        launches = f"{len(self._rows):,} launch{'' if len(self._rows) == 1 else 'es'}"
        dropped = f"; {self.dropped:,} more were not recorded" if self.dropped else ""
        return f"{launches} took {format_time(total)} in {format_time(self._wall_ns)}{dropped}"

    def _cells(self) -> Iterator[tuple[str, ...]]:
        total = sum(each.total_ns for each in self.kernels) or 1
        for each in self.kernels:
            times = format_time(each.total_ns), format_time(each.median_ns)
            share = f"{each.total_ns / total:.1%}"
            yield each.name, each.device, f"{each.launches:,}", *times, share, each.summary

    def __repr__(self) -> str:
        rows = [_HEADINGS, *self._cells()] if self.kernels else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            "  ".join(
                cell.rjust(widths[n]) if n in _NUMERIC else cell.ljust(widths[n])
                for n, cell in enumerate(row)
            ).rstrip()
            for row in rows
        )
        return "\n".join([self._headline(), *lines])

    def _repr_html_(self) -> str:
        table = markup.table(_HEADINGS, self._cells(), _NUMERIC)
        return markup.for_notebook(tag("p", self._headline()), table)


_log = cache(Log)
_open: set[Profile] = set()
_lock = threading.RLock()


@contextmanager
def profile() -> Iterator[Profile]:
    """Time each launch of every thread, until the block ends. Blocks may nest or overlap."""
    result = Profile()
    with _lock:
        log = _log()
        if not _open:
            log.clear()
            switch.turn(log)
        _open.add(result)
        first = log.mark()
    try:
        yield result
    finally:
        with _lock:
            _open.remove(result)
            if not _open:
                switch.turn(None)
            result._fill(log, first)
    if result.dropped:
        message = f"a profile has room for {CAPACITY:,} launches, and left out {result.dropped:,}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
