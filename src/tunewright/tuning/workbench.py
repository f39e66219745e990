"""Where candidates run. The search sees only verdicts and times, never arguments or results."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from tunewright.tuning.candidate import Candidate
from tunewright.tuning.compare import Verdict
from tunewright.tuning.copies import Copies
from tunewright.tuning.measure import Clock, Sampler
from tunewright.tuning.options import Measuring
from tunewright.tuning.validate import Expectation


class Workbench(Protocol):
    """A candidate's own exceptions pass through `admit` and `sample`."""

    def run_reference(self, deadline: float) -> float:
        """Learn what is right, and give the reference's time. Comes before all else."""

    def admit(self, candidate: Candidate) -> tuple[Verdict, float]:
        """Prepare a candidate and check one run, which also warms it up. Gives that run's time."""

    def sample(self, name: str) -> float:
        """Nanoseconds per call of an admitted candidate."""


def make_workbench(
    reference: Callable[..., object],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None,
    reduction_length: int,
    clock: Clock,
    measuring: Measuring,
) -> Workbench:
    return LocalWorkbench(reference, args, kwargs, reduction_length, clock)


class LocalWorkbench:
    """Runs candidates in this process, all on one set of copies."""

    def __init__(
        self,
        reference: Callable[..., object],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any] | None,
        reduction_length: int,
        clock: Clock,
    ) -> None:
        self._reference, self._args, self._kwargs = reference, args, kwargs
        self._reduction_length = reduction_length
        self._clock = clock
        self._samplers: dict[str, Sampler] = {}

    @np.errstate(all="ignore")
    def run_reference(self, deadline: float) -> float:
        times = []

        def timed(*args: Any, **kwargs: Any) -> object:
            start = self._clock()
            result = self._reference(*args, **kwargs)
            times.append(self._clock() - start)
            return result

        self._expectation = Expectation(
            timed, Copies(self._args, self._kwargs), self._reduction_length
        )
        self._copies = Copies(self._args, self._kwargs)
        sampler = Sampler(self._reference, self._copies, self._expectation.changes, self._clock)
        return sampler.median_until(deadline, times[0])

    @np.errstate(all="ignore")
    def admit(self, candidate: Candidate) -> tuple[Verdict, float]:
        run, copies, changes = candidate.prepare(), self._copies, None
        try:
            start = self._clock()
            result = run(*copies.call.args, **copies.call.kwargs)
            elapsed = self._clock() - start
            changes = copies.changes()
            verdict = self._expectation.judge(result, copies, changes)
        finally:
            copies.restore(changes)
        if verdict.ok:
            self._samplers[candidate.name] = Sampler(run, copies, changes, self._clock)
        return verdict, elapsed

    @np.errstate(all="ignore")
    def sample(self, name: str) -> float:
        try:
            return self._samplers[name].sample()
        except Exception:
            self._copies.restore()
            raise
