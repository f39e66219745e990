"""Tells listeners how tuning is going. The display on a terminal is always one of them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from tunewright.support.forks import after_fork
from tunewright.tuning.display import Display
from tunewright.tuning.offers import Listeners
from tunewright.tuning.records.record import TuningRecord


class Event(NamedTuple):
    """A tuning sends "started", "trying" before each candidate, and always "finished".

    `done` counts the candidates dealt with. "finished" has the record, unless tuning failed.
    It also comes alone, when an autotuned function takes up a stored record.
    """

    kind: Literal["started", "trying", "finished"]
    name: str
    key: str
    done: int
    total: int
    candidate: str = ""
    record: TuningRecord | None = None
    title: str = ""


_listeners: Listeners[Event] = Listeners({Display: Display()})
listen = _listeners.joined_by
# The terminal is the parent's to draw on.
after_fork(lambda: _listeners.pop(Display, None))


def emit(event: Event) -> None:
    subject = event.name, event.key
    event = event._replace(title=next(filter(None, reversed(_thread.titles)), event.name))
    if event.kind == "finished" and subject in _thread.searches:
        _thread.searches.remove(subject)
        _catch_up()
    _listeners.tell(event)
    if event.kind == "started":
        _thread.searches.append(subject)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.searches: list[tuple[str, str]] = []
        self.titles: list[str] = []
        self.afterwards: set[Callable[[], object]] = set()


_thread = _Thread()


@contextmanager
def trials(title: str = "") -> Iterator[None]:
    """Marks runs that a tuner makes around its search. A title is shown in place of its name."""
    _thread.titles.append(title)
    try:
        yield
    finally:
        _thread.titles.pop()
        _catch_up()


def in_trial() -> bool:
    """Whether this thread is tuning."""
    return bool(_thread.searches or _thread.titles)


def after_trials(callback: Callable[[], object]) -> None:
    """Call it once, when this thread's outermost tuning has ended."""
    _thread.afterwards.add(callback)


def _catch_up() -> None:
    while _thread.afterwards and not in_trial():
        _thread.afterwards.pop()()
