"""Counts of what this process has done."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NamedTuple

from tunewright.support.forks import after_fork


class Stats(NamedTuple):
    """A snapshot: later work does not change it."""

    compiles: int
    cache_hits: int
    tunings: int
    trials: int
    launches: int
    fallbacks: int


_counts = dict.fromkeys(Stats._fields, 0)
_sources: dict[str, list[Callable[[], int]]] = {name: [] for name in Stats._fields}
_lock = threading.RLock()


def count(name: str, n: int = 1) -> None:
    with _lock:
        _counts[name] += n


def add_source(name: str, read: Callable[[], int]) -> None:
    """Add a running total that is kept elsewhere, such as in native memory, to a counter."""
    _sources[name].append(read)


def stats() -> Stats:
    """What this process has compiled, tuned and launched so far."""
    return Stats(*(_counts[name] + sum(read() for read in _sources[name]) for name in _counts))


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


after_fork(_renew_lock)
