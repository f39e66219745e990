"""A graph of tasks as data. Running one needs nothing of the analysis that made it."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.runtime.tasks.workspace import Workspace


class Piece(NamedTuple):
    launch: int
    groups: range | None


class Task(NamedTuple):
    pieces: list[Piece]
    """One thread runs them in turn, so what they hand on stays in its cache."""
    after: tuple[int, ...]
    """Earlier tasks. Tasks that agree in this share a counter."""
    home: int | None
    """The thread that should run it, if it is one part of a launch."""


class TaskGraph(NamedTuple):
    tasks: list[Task]
    threads: int
    workspace: Workspace

    def __str__(self) -> str:
        launches = len({piece.launch for task in self.tasks for piece in task.pieces})
        counters = len({task.after for task in self.tasks if len(task.after) > 1})
        counts = (launches, "kernel call"), (len(self.tasks), "task"), (counters, "counter")
        calls, tasks, joins, threads = (
            f"{n} {noun}{'s' * (n != 1)}" for n, noun in (*counts, (self.threads, "thread"))
        )
        temporaries = f"{self.workspace.size:,} bytes of temporaries"
        return f"one launch: {calls} as {tasks} with {joins}, on {threads}; {temporaries}"
