"""Bars on a terminal for tunings that take long. They are gone before the program prints again."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

    from tunewright.tuning.progress import Event

_PATIENCE = 0.5
_PAUSE = 0.2
"""Seconds, both. Tunings with shorter pauses, like those of a function's kernels, are one wait."""


class Display:
    """A listener for tuning events, from any thread. It draws on standard error."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.RLock()
        self._running: dict[tuple[int, str, str], TaskID | None] = {}
        self._bars: Progress | None = None
        self._began = self._ended = -math.inf

    def __call__(self, event: Event) -> None:
        subject = threading.get_ident(), event.name, event.key
        # A terminal that has gone away must not stop the tuning.
        with self._lock, suppress(OSError, ValueError):
            now = self._clock()
            if event.kind == "finished":
                if subject in self._running:
                    self._ended = now
                    self._remove(self._running.pop(subject))
                return
            if not self._running and now - self._ended > _PAUSE:
                self._began = now
            task = self._running.setdefault(subject, None)
            if now - self._began >= _PATIENCE and _has_terminal():
                self._running[subject] = self._draw(task, event)

    def _draw(self, task: TaskID | None, event: Event) -> TaskID:
        bars = self._bars = self._bars or _new_bars()
        if task is None:
            task = bars.add_task(event.title or event.name, candidate="")
        bars.update(task, completed=event.done, total=event.total, candidate=event.candidate)
        if not bars.live.is_started:
            bars.start()
            bars.console.show_cursor()  # A program that is killed must not leave it hidden.
        bars.refresh()
        return task

    def _remove(self, task: TaskID | None) -> None:
        if task is None or (bars := self._bars) is None:
            return
        if len(bars.tasks) > 1:
            bars.remove_task(task)
            bars.refresh()
        else:
            self._bars = None
            bars.stop()


def _has_terminal() -> bool:
    """Workers would draw over one another, so they have none."""
    processes = sys.modules.get("multiprocessing")
    if processes and processes.parent_process():
        return False
    is_terminal = getattr(sys.stderr, "isatty", None)
    return bool(is_terminal and is_terminal())


def _new_bars() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    console = Console(file=sys.stderr)
    return Progress(
        TextColumn("Tuning {task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TextColumn("{task.fields[candidate]}", "dim", markup=False),
        console=console,
        disable=not console.is_interactive,
        transient=True,
        auto_refresh=False,  # A drawing thread would take a core from the timings.
        redirect_stdout=False,
        redirect_stderr=False,
    )
