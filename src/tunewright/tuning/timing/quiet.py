"""Keeps one candidate's idle threads out of another's samples.

BLAS and OpenMP workers spin for about 0.1 s after a call, on the cores that the next candidate
needs. Only Linux tells which threads are running, so elsewhere nothing is waited for.
"""

from __future__ import annotations

import time
from collections.abc import Callable

from tunewright.support.system import running_threads

_USUAL_SPIN_SECONDS, _LONGEST_SPIN_SECONDS = 0.1, 0.3
_POLL_SECONDS = 0.0002


class Quiet:
    def __init__(
        self,
        running: Callable[[], set[int]] = running_threads,
        sleep: Callable[[float], object] = time.sleep,
        seconds: Callable[[], float] = time.monotonic,
    ) -> None:
        self._running, self._sleep, self._seconds = running, sleep, seconds
        self._own: dict[str, set[int]] = {}
        self._restless: set[int] = set()  # They have work of their own, so waiting is no use.
        self._settled_for: str | None = None

    def wait(self, name: str, patience: float) -> bool:
        """Wait for the threads that are not this candidate's. False if some still spin."""
        self._settled_for = None
        foreign = self._running() - self._restless - self._own.get(name, set())
        if patience < _USUAL_SPIN_SECONDS:  # Too little for BLAS, but others stop much sooner.
            patience = _POLL_SECONDS / 2
        began = self._seconds()
        while foreign:
            waited = self._seconds() - began
            if waited >= _LONGEST_SPIN_SECONDS:
                self._restless |= foreign
                break
            if waited >= patience:
                return False
            self._sleep(_POLL_SECONDS)
            foreign &= self._running()
        self._settled_for = name
        return True

    def ran(self, name: str) -> None:
        """Threads that a run wakes from silence are the candidate's own, and never in its way."""
        if self._settled_for == name and name not in self._own:
            self._own[name] = self._running() - self._restless
