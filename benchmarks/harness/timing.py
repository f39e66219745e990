"""Times warm calls inside a worker, and gives the workers alternating rounds."""

from __future__ import annotations

import gc
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any, TypeVar

T = TypeVar("T")

_SHORTEST_SAMPLE = 2e-4  # Seconds. Shorter calls are batched, so that the clock costs nothing.
_SHORTEST_CALL = 1e-8  # A coarse clock may report zero.
_WARM_UP_SHARE = 0.25
# PyTorch's outputs land on fresh pages for some ten calls, at a third of its later speed.
_SETTLING_CALLS, _SETTLING_SECONDS = 12, 0.3


class Timer:
    """Seconds a call of `function(*args)`, with the allocation and release of its result."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any]) -> None:
        self._function, self._args = function, tuple(args)
        self._batch = 1
        calls = [self._run_batch()]
        while len(calls) < _SETTLING_CALLS and sum(calls) < _SETTLING_SECONDS:
            calls.append(self._run_batch())
        self._calibrate(min(calls))

    def round(self, seconds: float) -> list[float]:
        """At least one sample. Calls that are short beside the round first warm the caches."""
        gc.disable()
        try:
            if self._call_seconds < seconds:
                self._run_for(seconds * _WARM_UP_SHARE)
            batches = self._run_for(seconds)
        finally:
            gc.enable()
        samples = [elapsed / self._batch for elapsed in batches]
        self._calibrate(min(samples))
        return samples

    def _calibrate(self, call_seconds: float) -> None:
        self._call_seconds = call_seconds
        self._batch = math.ceil(_SHORTEST_SAMPLE / max(call_seconds, _SHORTEST_CALL))

    def _run_for(self, seconds: float) -> list[float]:
        end = perf_counter() + seconds
        batches = [self._run_batch()]
        while perf_counter() < end:
            batches.append(self._run_batch())
        return batches

    def _run_batch(self) -> float:
        function, args, calls = self._function, self._args, itertools.repeat(None, self._batch)
        start = perf_counter()
        for _ in calls:
            function(*args)
        return perf_counter() - start


def alternate(contestants: Sequence[T], rounds: int) -> Iterator[T]:
    """Every contestant once a round, with another going first each time."""
    for round_number in range(rounds):
        for place in range(len(contestants)):
            yield contestants[(round_number + place) % len(contestants)]
