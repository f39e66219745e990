"""Times one callable on private copies of its arguments."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from itertools import repeat
from statistics import median
from typing import Any

import numpy as np

from tunewright.tuning.copies import Changes, Copies

Clock = Callable[[], int]

_SAMPLE_NS = 1_000_000
_WARM_UP_BELOW_NS = 10_000_000
_MAX_BATCH = 10_000
_ENOUGH_SAMPLES = 31


class Sampler:
    """Gives nanoseconds per call. It expects unchanged copies, and leaves them so.

    `changes` is what one run does to its arguments. It is undone after every run, off the clock:
    a sort must not be timed on what it has already sorted.
    """

    def __init__(
        self, run: Callable[..., object], copies: Copies, changes: Changes, clock: Clock
    ) -> None:
        self._run, self._copies, self._changes, self._clock = run, copies, changes, clock
        self._call_ns = math.inf  # The least that a call has cost, with undoing its changes.

    def sample(self) -> float:
        if math.isinf(self._call_ns):
            first = self._time(1)
            if self._call_ns >= _SAMPLE_NS:
                return first
        elif self._call_ns < _WARM_UP_BELOW_NS:
            # Whatever ran last has emptied the caches and let this one's threads fall asleep.
            self._time(1)
        return self._time(min(math.ceil(_SAMPLE_NS / self._call_ns), _MAX_BATCH))

    def _time(self, calls: int) -> float:
        run, copies, clock = self._run, self._copies, self._clock
        args, kwargs = copies.call
        began = clock()
        if self._changes:
            total = 0
            for _ in repeat(None, calls):
                args, kwargs = copies.call
                start = clock()
                run(*args, **kwargs)
                total += clock() - start
                copies.restore(self._changes)
        else:
            for _ in repeat(None, calls):
                run(*args, **kwargs)
            total = clock() - began
        self._call_ns = min(self._call_ns, max(1.0, (clock() - began) / calls))
        return total / calls

    def median_until(self, deadline: float, first_ns: float) -> float:
        """The median of the samples that fit. With none, the time of the run already made."""
        samples: list[float] = []
        cost = first_ns
        while len(samples) < _ENOUGH_SAMPLES and (start := self._clock()) + cost <= deadline:
            samples.append(self.sample())
            cost = self._clock() - start
        return median(samples or [first_ns])


def median_ns(
    run: Callable[..., object],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    budget: float = 0.2,
    *,
    clock: Clock = time.perf_counter_ns,
) -> float:
    """The median time of a call, found within `budget` seconds or with a single call."""
    deadline = clock() + budget * 1e9
    copies = Copies(args, kwargs)
    with np.errstate(all="ignore"):
        start = clock()
        run(*copies.call.args, **copies.call.kwargs)
        first_ns = clock() - start
        changes = copies.changes()
        copies.restore(changes)
        return Sampler(run, copies, changes, clock).median_until(deadline, first_ns)
