"""Tells when a function has run long enough to be worth tuning, without timing its warm calls."""

from __future__ import annotations

import time
from collections.abc import Hashable, Sequence
from typing import Any

from tunewright.runtime.dispatch import Dispatcher
from tunewright.runtime.execute import run_bound
from tunewright.runtime.program import Program
from tunewright.support import settings

_WORTH_TUNING = 1.0
_BETWEEN_LOOKS = 0.25
_PYTHON_PATH, _NATIVE_PATH = 50e-6, 0.3e-6
"""Seconds, all four."""


class Usage:
    """A program is installed for a number of calls. When it comes back, they have been made."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._pending: dict[Hashable, float] = {}

    def run(
        self, program: Program, bound: Sequence[Any], dispatcher: Dispatcher, is_tuned: bool
    ) -> Any:
        """Runs the program, and installs it: for good, or until it may be time to tune it."""
        started = time.perf_counter()
        result = run_bound(program, bound)
        waits = settings.current().tune in ("auto", "explore") and not is_tuned
        calls = self.record(program, time.perf_counter() - started) if waits else None
        dispatcher.install(program, calls)
        return result

    def wants_tuning(self, program: Program) -> bool:
        mode = settings.current().tune
        return mode == "explore" or (mode == "auto" and self.is_due(program))

    def record(self, program: Program, seconds: float) -> int:
        """Counts one timed call, and gives the number of calls to make before the next look."""
        estimate = sum(launch.estimated_ns for launch in program.launches) / 1e9 + _NATIVE_PATH
        # A short call's time is all overhead that the native path does not have.
        each = seconds if seconds > 4 * _PYTHON_PATH else min(seconds, estimate)
        calls = int(_BETWEEN_LOOKS / each)
        self._seconds += each
        if len(self._pending) > 1024:
            self._pending.clear()
        self._pending[_key(program)] = calls * each
        return calls

    def is_due(self, program: Program) -> bool:
        """If so, the count starts again."""
        self._seconds += self._pending.pop(_key(program), 0.0)
        due = self._seconds >= _WORTH_TUNING
        if due:
            self._seconds = 0.0
        return due


def _key(program: Program) -> Hashable:
    """Equal for a program that has been made anew for the same layouts."""
    return tuple(launch.arguments for launch in program.launches)
