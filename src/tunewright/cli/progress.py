"""A bar for each tuning under way, which is gone before the script prints again."""

from __future__ import annotations

import threading

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from tunewright.tuning.progress import Event


class ProgressBars:
    """A listener for tuning events. It draws only on a terminal."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._progress = self._new_display()
        self._tasks: dict[tuple[str, str], TaskID] = {}
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        if not self._console.is_interactive:
            return
        with self._lock:
            if event.kind == "finished":
                self._remove(event)
            else:
                self._show(event)

    def _show(self, event: Event) -> None:
        subject = (event.name, event.key)
        if subject not in self._tasks:
            self._tasks[subject] = self._progress.add_task(event.name, candidate="")
        self._progress.update(
            self._tasks[subject], completed=event.done, total=event.total, candidate=event.candidate
        )
        self._progress.start()
        self._progress.refresh()

    def _remove(self, event: Event) -> None:
        if (task := self._tasks.pop((event.name, event.key), None)) is None:
            return
        if self._tasks:
            self._progress.remove_task(task)
        else:
            self._progress.stop()
            self._progress = self._new_display()

    def _new_display(self) -> Progress:
        return Progress(
            TextColumn("Tuning {task.description}", markup=False),
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TextColumn("{task.fields[candidate]}", "dim", markup=False),
            console=self._console,
            transient=True,
            auto_refresh=False,  # A drawing thread would take a core from the timings.
            redirect_stdout=False,
            redirect_stderr=False,
        )
