"""Times one callable on private copies of its arguments."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from itertools import repeat
from statistics import median
from typing import Any

import numpy as np

from tunewright.tuning.checking.copies import Changes, Copies
from tunewright.tuning.timing.gpu import SelfTimed, Stopwatch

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
        self, run: Callable[..., object], copies: Copies, changes: Changes, watch: Stopwatch
    ) -> None:
        self._run, self._copies, self._changes = run, copies, changes
        self._watch, self._clock = watch, watch.clock
        self._call_ns = math.inf  # The least that a call has cost, with undoing its changes.
        self._rewarms = True

    def warm_up(self, calls: int, deadline: float, first_ns: float) -> None:
        """These calls take the place of the one that otherwise comes before each short sample."""
        self._rewarms = False
        for _ in range(calls):
            if self._clock() + min(self._call_ns, first_ns) > deadline:
                break
            self._time(1)

    def sample(self) -> float:
        if math.isinf(self._call_ns):
            first = self._time(1)
            if self._call_ns >= _SAMPLE_NS:
                return first
        elif self._rewarms and self._call_ns < _WARM_UP_BELOW_NS:
            # Whatever ran last has emptied the caches and let this one's threads fall asleep.
            self._time(1)
        return self._time(min(math.ceil(_SAMPLE_NS / self._call_ns), _MAX_BATCH))

    def _time(self, calls: int) -> float:
        run, copies, watch = self._run, self._copies, self._watch
        began, total = self._clock(), 0.0
        if isinstance(run, SelfTimed):
            total = run.time_calls(calls, copies.call.args, bool(self._changes))
        elif self._changes:
            for _ in repeat(None, calls):
                args, kwargs = copies.call
                start = watch.start()
                run(*args, **kwargs)
                total += watch.stop(start)
                copies.restore(self._changes)
        else:
            args, kwargs = copies.call
            start = watch.start()
            for _ in repeat(None, calls):
                run(*args, **kwargs)
            total = watch.stop(start)
        self._call_ns = min(self._call_ns, max(1.0, (self._clock() - began) / calls))
        return total / calls

    def median_until(self, deadline: float, first_ns: float, most: int | None = None) -> float:
        """The median of the samples that fit. With none, the time of the run already made."""
        samples: list[float] = []
        cost, most = first_ns, _ENOUGH_SAMPLES if most is None else most
        while len(samples) < most and (start := self._clock()) + cost <= deadline:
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
    watch = Stopwatch(clock, copies.call.leaves().values())
    with np.errstate(all="ignore"):
        first_ns, run = watch.first_run(run, *copies.call)[1:]
        changes = copies.changes()
        copies.restore(changes)
        return Sampler(run, copies, changes, watch).median_until(deadline, first_ns)
