"""What is measured of one contestant on one workload, and the timed rounds that fill it in."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter

from benchmarks.harness import load
from benchmarks.harness.process import Worker, WorkerError
from benchmarks.harness.timing import Timer, alternate

_ROUND_SECONDS = 0.08
_QUIET = 0.3  # Cores. The system counts in ticks of 10 ms, so less is noise.


class WrongResult(Exception):
    """A contestant's result differs from the reference."""


@dataclass
class Entry:
    """None is a figure that was not measured."""

    failure: str | None = None
    error: float | None = None
    first_call_s: float | None = None
    round_medians_s: list[float] = field(default_factory=list)
    round_busy_cores: list[float] = field(default_factory=list)  # Used by other programs.
    median_s: float | None = None
    extra_bytes: int | None = None

    @property
    def disturbed(self) -> bool:
        """Whether it shared the cores with other programs in most rounds."""
        return bool(self.round_busy_cores) and statistics.median(self.round_busy_cores) > _QUIET

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            self.failure = self.failure or f"failed: {error}"
        except WrongResult as error:
            self.failure = f"wrong: {error}"


def time_rounds(workers: Mapping[str, Worker], entries: Mapping[str, Entry], rounds: int) -> None:
    """Each worker has a method `round(seconds)` that returns what `one_round` does."""
    for name in alternate(list(workers), rounds):
        if (entry := entries[name]).failure is None:
            with entry.noting_failure():
                median, busy_cores = workers[name].call("round", seconds=_ROUND_SECONDS)
                entry.round_medians_s.append(median)
                entry.round_busy_cores.append(busy_cores)
    # Each round has one vote: a quiet moment gives more samples, and must not count for more.
    for entry in entries.values():
        if entry.round_medians_s and entry.failure is None:
            entry.median_s = statistics.median(entry.round_medians_s)


def one_round(timer: Timer, seconds: float) -> tuple[float, float]:
    """The median seconds a call, and the cores that other programs used meanwhile."""
    start, others = perf_counter(), load.others_seconds()
    samples = timer.round(seconds)
    busy_cores = (load.others_seconds() - others) / (perf_counter() - start)
    return statistics.median(samples), busy_cores
