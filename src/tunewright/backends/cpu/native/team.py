"""Lets a thread's launches run on another library's OpenMP team, in place of the workers.

Such a team spins for milliseconds after each of its jobs, on the cores that the workers need.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import PYFUNCTYPE, c_int64
from typing import Any, TypeVar

from tunewright.support import system
from tunewright.support.forks import after_fork

T = TypeVar("T")


def _new_key() -> int | None:
    key = c_int64()
    with suppress(AttributeError):
        if not ctypes.pythonapi.pthread_key_create(ctypes.byref(key), None):
            return key.value
    return None


TEAM_KEY = _new_key()
"""Under it, a thread keeps the address of its `workers.Team`. None without POSIX threads."""


@contextmanager
def at_least(threads: int) -> Iterator[None]:
    """Meanwhile the workers serve this thread, if its team has fewer threads than that."""
    team = 0
    if TEAM_KEY is not None:
        team = PYFUNCTYPE(c_int64, c_int64)(("pthread_getspecific", ctypes.pythonapi))(TEAM_KEY)
    if TEAM_KEY is None or not team or c_int64.from_address(team).value >= threads:
        yield
        return
    try:
        _setter()(TEAM_KEY, 0)
        yield
    finally:
        _setter()(TEAM_KEY, team)


def _setter() -> Callable[[int, int], None]:
    return PYFUNCTYPE(None, c_int64, c_int64)(("pthread_setspecific", ctypes.pythonapi))


class OpenMpTeam:
    """That of a loaded library, which says by `size` how many threads it may use."""

    def __init__(self, library: str, size: Callable[[], int]) -> None:
        self._size = size
        self._entries = _entry_points(library)
        self._records: dict[int, int] = {}
        self._kept: list[object] = []
        if TEAM_KEY is not None:
            self._set = _setter()
            after_fork(self._disband)

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        if TEAM_KEY is None:
            return function(*arguments)
        size = self._size()
        try:
            self._set(TEAM_KEY, self._records.get(size) or self._record(size))
            return function(*arguments)
        finally:
            self._set(TEAM_KEY, 0)

    def _record(self, size: int) -> int:
        self._kept.append(record := (c_int64 * 3)(size, *self._entries))
        return self._records.setdefault(size, ctypes.addressof(record))

    def _disband(self) -> None:
        """GNU's OpenMP would wait for ever for the threads that a fork has left behind."""
        self._entries, self._records = (), {}


def _entry_points(library: str) -> tuple[int, ...]:
    """A handle finds the symbols of the library's own dependencies, whatever else is loaded."""
    try:
        handle = ctypes.CDLL(library, os.RTLD_NOLOAD)
        found = handle.GOMP_parallel, handle.omp_get_thread_num
    except (AttributeError, OSError):
        return ()
    # GNU's OpenMP does not survive a fork. Where the system does not tell of one, it is not GNU's.
    return () if system.is_forked() else tuple(c_int64.from_buffer(each).value for each in found)
