"""Checks and times several contestants on one device, by one clock.

A time is that of many calls, up to the moment when the device has finished them all, divided by
their number. So it is the device's time or the host's, whichever sets the pace.
"""

from __future__ import annotations

import math
import statistics
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass
from time import perf_counter
from typing import Any

from benchmarks.harness.entries import Entry, WrongResult
from benchmarks.harness.timing import alternate

_ROUND_SECONDS = 0.03


@dataclass(frozen=True)
class Runner:
    call: Callable[[], Any]
    wait: Callable[[], object]
    """Returns when the device is idle."""
    within: Callable[[], AbstractContextManager[Any]] = nullcontext
    prepare: Callable[[], object] = lambda: None

    def seconds_a_call(self, calls: int) -> float:
        with self.within():
            self.call()
            self.wait()
            call, start = self.call, perf_counter()
            for _ in range(calls):
                call()
            self.wait()
            return (perf_counter() - start) / calls


def race(
    runners: Mapping[str, Runner], check: Callable[[Any], float], rounds: int
) -> dict[str, dict[str, Any]]:
    """Each runner's `Entry`. `check` gives a result's error, or raises WrongResult."""
    entries = {name: Entry() for name in runners}
    calls: dict[str, int] = {}
    for name, runner in runners.items():
        with _noting_failure(entries[name]):
            runner.prepare()
            with runner.within():
                start = perf_counter()
                result = runner.call()
                runner.wait()
                entries[name].first_call_s = perf_counter() - start
            entries[name].error = check(result)
            calls[name] = math.ceil(_ROUND_SECONDS / runner.seconds_a_call(1))
    for name in alternate(list(calls), rounds):
        with _noting_failure(entries[name]):
            seconds = runners[name].seconds_a_call(calls[name])
            entries[name].round_medians_s.append(seconds)
            calls[name] = math.ceil(_ROUND_SECONDS / seconds)
    for entry in entries.values():
        if entry.failure is None:
            entry.median_s = statistics.median(entry.round_medians_s)
    return {name: asdict(entry) for name, entry in entries.items()}


@contextmanager
def _noting_failure(entry: Entry) -> Iterator[None]:
    try:
        yield
    except WrongResult as error:
        entry.failure = f"wrong: {error}"
    except Exception as error:
        entry.failure = f"failed: {type(error).__name__}: {error}\n{traceback.format_exc()}"
