"""A bounded table of results in memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

from tunewright.support.forks import after_fork

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")


class Memo(Generic[Key, Result]):
    """Makes each result once, also under threads, and forgets the least recently used first."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._results: dict[Key, Result] = {}
        self._renew_lock()
        after_fork(self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    def get(self, key: Key, make: Callable[[], Result]) -> Result:
        # One result that is being made must not keep other threads from those that are ready.
        if not self._lock.acquire(blocking=False):
            with suppress(KeyError):
                return self._results[key]
            self._lock.acquire()
        try:
            result = self._results.pop(key) if key in self._results else make()
            self._results[key] = result
            if len(self._results) > self._capacity:
                del self._results[next(iter(self._results))]
            return result
        finally:
            self._lock.release()

    def clear(self) -> None:
        with self._lock:
            self._results.clear()
