"""Judges whether a winner has turned markedly slower than its record."""

from __future__ import annotations

import time
from collections.abc import Callable

_FACTOR = 2.0
_COLD_CALL_NS = 20_000  # Trials run warm and in batches; a lone call meets cold caches.
_OBSERVATIONS = 8
_FIRST_PAUSE_NS = 60 * 10**9
_PAUSE_GROWTH = 10


class Drift:
    """One for each key, kept across its tunings. `clock` gives nanoseconds.

    Noise only ever adds time, so a single call at the recorded speed clears the winner. Each
    verdict is followed by a pause ten times the last, which a loaded machine soon stops reaching.
    """

    def __init__(self, clock: Callable[[], int] = time.perf_counter_ns) -> None:
        self._clock = clock
        self._slow_in_a_row = 0
        self._pause = _FIRST_PAUSE_NS
        self._quiet_until: int | None = None

    def observe(self, elapsed_ns: float, recorded_ns: float) -> bool:
        """Note the time of one call. True means that the key should be tuned again."""
        if elapsed_ns <= _FACTOR * recorded_ns + _COLD_CALL_NS:
            self._slow_in_a_row = 0
            return False
        self._slow_in_a_row += 1
        if self._slow_in_a_row < _OBSERVATIONS:
            return False
        self._slow_in_a_row, now = 0, self._clock()
        if self._quiet_until is not None and now < self._quiet_until:
            return False
        self._quiet_until = now + self._pause
        self._pause *= _PAUSE_GROWTH
        return True
