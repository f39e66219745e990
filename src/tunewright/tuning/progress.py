"""Tells listeners how tuning is going. The display on a terminal is always one of them."""

from __future__ import annotations

import os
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
    for callback in list(_listeners.values()):
        callback(event)
