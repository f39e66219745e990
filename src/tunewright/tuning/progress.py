"""Tells listeners how tuning is going. The display on a terminal is always one of them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from tunewright.tuning.display import Display
from tunewright.tuning.record import TuningRecord


class Event(NamedTuple):
    """A tuning sends "started", "trying" before each candidate, and always "finished".

    `done` counts the candidates dealt with. "finished" has the record, unless tuning failed.
    """

    kind: Literal["started", "trying", "finished"]
    name: str
    key: str
    done: int
    total: int
    candidate: str = ""
    record: TuningRecord | None = None


_listeners: dict[object, Callable[[Event], object]] = {Display: Display()}
if hasattr(os, "register_at_fork"):  # The terminal is the parent's to draw on.
    os.register_at_fork(after_in_child=lambda: _listeners.pop(Display, None))


@contextmanager
def listen(callback: Callable[[Event], object]) -> Iterator[None]:
    """Receive the events of every thread, on the thread that is tuning, until the block ends."""
    token = object()
    _listeners[token] = callback
    try:
        yield
    finally:
        del _listeners[token]


def emit(event: Event) -> None:
    if event.kind == "finished":
        _trials.leave()
    for callback in list(_listeners.values()):
        callback(event)
    if event.kind == "started":
        _trials.depth += 1


class _Trials(threading.local):
    def __init__(self) -> None:
        self.depth = 0
        self.afterwards: set[Callable[[], object]] = set()

    def leave(self) -> None:
        self.depth = max(0, self.depth - 1)
        while self.afterwards and not self.depth:
            self.afterwards.pop()()


_trials = _Trials()


@contextmanager
def trials() -> Iterator[None]:
    """Marks runs that a tuner makes before or after its search."""
    _trials.depth += 1
    try:
        yield
    finally:
        _trials.leave()


def in_trial() -> bool:
    """Whether this thread is tuning."""
    return _trials.depth > 0


def after_trials(callback: Callable[[], object]) -> None:
    """Call it once, when this thread's outermost tuning has ended."""
    _trials.afterwards.add(callback)
