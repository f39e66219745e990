"""The log: tasks in the order in which they ended, between snapshots of their arrays.

A task's inputs are taken when it is submitted, so changes that the host makes between tasks are
kept. Its outputs are taken before the host can learn that it has ended, and so change them.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from itertools import count
from typing import Any, overload

import numpy as np

from tunewright.megakernel.replay.records import Entry, Event, Input, Output, Replay, Task
from tunewright.megakernel.replay.rerun import rerun
from tunewright.megakernel.replay.snapshots import Snapshots
from tunewright.megakernel.replay.steps import Step
from tunewright.megakernel.ticket import Ticket
from tunewright.runtime.overlap import may_overlap
from tunewright.tuning.checking.readable import snapshot
from tunewright.tuning.checking.values import leaves


class Log(Sequence[Task]):
    """The tasks that have ended, in that order."""

    def __init__(self) -> None:
        # The collector may close a ring on a thread that holds this lock.
        self._lock = threading.RLock()
        self._numbers = count()
        self._snapshots = Snapshots()
        self._unfinished: dict[int, Entry] = {}
        self._events: list[tuple[int, Event]] = []
        """Each with the stamp of the last task that it follows, or its own."""
        self._stamp = -1
        self._tasks: list[Task] | None = []

    def replay(self) -> Replay:
        """Runs the tasks again, one by one on copies of their inputs, and compares the outputs."""
        with self._lock:
            self._observe()
            events, views = self._in_order(), list(self._snapshots.views.values())
        return rerun(events, views)

    @overload
    def __getitem__(self, index: int) -> Task: ...
    @overload
    def __getitem__(self, index: slice) -> list[Task]: ...
    def __getitem__(self, index: int | slice) -> Task | list[Task]:
        return self._ended()[index]

    def __len__(self) -> int:
        return len(self._ended())

    def __iter__(self) -> Iterator[Task]:
        return iter(self._ended())

    def __repr__(self) -> str:
        return f"<log of {len(self)} tasks>"

    def _ended(self) -> list[Task]:
        with self._lock:
            self._observe()
            if self._tasks is None:
                self._tasks = [e.task for e in self._in_order() if isinstance(e, Entry)]
            return self._tasks

    def _in_order(self) -> list[Event]:
        self._events.sort(key=lambda pair: (pair[0], not isinstance(pair[1], Entry)))
        return [event for _, event in self._events]

    def _begin(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], step: Step) -> Entry:
        """Before a task is published. The entry then needs its ticket, or `_withdraw`."""
        with self._lock:
            self._observe()
            view_of = self._snapshots.view_of
            values = [view_of(v) if isinstance(v, np.ndarray) else v for v in step.values]
            entry = Entry(Task(next(self._numbers), op, args, kwargs), step._replace(values=values))
            for view in entry.views:
                if taken := self._snapshots.take(view):
                    self._events.append((self._stamp, Input(taken)))
            self._snapshots.begin_writes(entry.written)
            self._unfinished[entry.task.number] = entry
        return entry

    def _withdraw(self, entry: Entry) -> None:
        with self._lock:
            self._settle([entry])

    def _observe(self) -> None:
        """Takes note of the tasks that have ended."""
        with self._lock:
            ended = [
                (entry.ticket._order(), entry)
                for entry in self._unfinished.values()
                if entry.ticket and entry.ticket._wait(0.0)
            ]
            ended.sort(key=lambda pair: pair[0])
            for stamp, entry in ended:
                _take_outcome(entry)
                self._events.append((stamp, entry))
                self._stamp, self._tasks = max(self._stamp, stamp), None
            self._settle([entry for _, entry in ended])

    def _settle(self, entries: list[Entry]) -> None:
        last_writers = {}
        for entry in entries:
            del self._unfinished[entry.task.number]
            self._snapshots.end_writes(entry.written)
            for position, name in entry.step.written.items():
                view = entry.step.values[position]
                last_writers[id(view)] = view, entry, name
        for view, entry, name in last_writers.values():
            if taken := self._snapshots.take(view):
                self._events.append((self._stamp, Output(taken, entry, name)))

    def _forget(self) -> None:
        """In the child of a fork, where a thread that held the lock is gone."""
        self._lock = threading.RLock()


def _take_outcome(entry: Entry) -> None:
    assert entry.ticket
    value, error = entry.ticket._outcome()
    entry.task = entry.task._replace(error=error)
    entry.has_run = not isinstance(error, CancelledError) and not any(map(_has_failed, entry.after))
    # An argument that is returned may be changing by now, and is compared as an output anyway.
    entry.result = snapshot(
        {
            path: leaf
            for path, leaf in leaves(value, "result")
            if not isinstance(leaf, np.ndarray)
            or not any(may_overlap(leaf, v) for v in entry.views)
        }
    )
    entry.ticket, entry.after = None, ()


def _has_failed(ticket: Ticket) -> bool:
    return ticket._wait(0.0) and ticket._outcome()[1] is not None
