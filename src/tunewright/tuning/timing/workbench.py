"""Where candidates run. The search sees only verdicts and times, never arguments or results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tunewright.tuning.candidate import Candidate
from tunewright.tuning.checking.compare import Verdict
from tunewright.tuning.checking.copies import Call, Copies
from tunewright.tuning.checking.validate import Expectation
from tunewright.tuning.options import DEFAULT_MEASURING, Measuring
from tunewright.tuning.timing.gpu import Stopwatch, refuse_gpu_arguments
from tunewright.tuning.timing.measure import Clock, Sampler
from tunewright.tuning.timing.quiet import Quiet

# Shares of the budget.
_REFERENCE_SHARE = 0.05
_PROBING_SHARE = 0.25
_LEAST_PROBING_NS = 100_000_000  # While no candidate has passed, even with the budget spent.


class OutOfTime(Exception):
    """The budget ended during a step, through no fault of the candidate."""


class TrialFailed(Exception):
    """A candidate failed in another process. The message is the whole reason."""


class TrialTimedOut(TrialFailed, TimeoutError):
    pass


class Workbench(Protocol):
    """A candidate's own exceptions pass through `admit` and `sample`."""

    def open(self, candidates: Sequence[Candidate], deadline: float) -> float:
        """Learn what is right, and give the reference's time. Comes before all else."""

    def admit(self, candidate: Candidate) -> tuple[Verdict, float]:
        """Prepare a candidate and check one run, which also warms it up. Gives that run's time."""

    def settle(self, name: str, patience_ns: float) -> bool:
        """Let the threads that others have left spinning stop. False if there is no time."""

    def sample(self, name: str) -> float:
        """Nanoseconds per call of an admitted candidate."""

    def close(self) -> None:
        """Comes last, whatever has happened."""


def make_workbench(
    reference: Callable[..., object],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None,
    reduction_length: int | None,
    clock: Clock,
    measuring: Measuring,
) -> Workbench:
    local = LocalWorkbench(reference, args, kwargs, reduction_length, clock, measuring)
    if not measuring.isolate:
        return local
    from tunewright.tuning.timing.isolation import IsolatedWorkbench

    refuse_gpu_arguments(Call(args, dict(kwargs or {})).leaves().values())
    return IsolatedWorkbench(local, clock, measuring.timeout)


class LocalWorkbench:
    """Runs candidates in this process, all on one set of copies."""

    def __init__(
        self,
        reference: Callable[..., object],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any] | None,
        reduction_length: int | None,
        clock: Clock,
        measuring: Measuring = DEFAULT_MEASURING,
    ) -> None:
        self._reference, self._args, self._kwargs = reference, args, kwargs
        self._reduction_length = reduction_length
        self._clock, self._measuring = clock, measuring
        self._samplers: dict[str, Sampler] = {}
        self._quiet = Quiet()
        self._reference_runs: list[float] = []

    @np.errstate(all="ignore")
    def open(self, candidates: Sequence[Candidate], deadline: float) -> float:
        start = self._clock()
        self._deadline, self._budget = deadline, deadline - start
        self._copies = Copies(self._args, self._kwargs)
        arguments = self._copies.call.leaves().values()
        self._watch = Stopwatch(self._clock, arguments, self._measuring.sync)
        self._expectation = self._expect()
        changes, until = self._expectation.changes, start + _REFERENCE_SHARE * self._budget
        sampler = Sampler(self._waiting_reference, self._copies, changes, self._watch)
        return sampler.median_until(until, self._reference_runs[0], self._measuring.samples)

    @np.errstate(all="ignore")
    def admit(self, candidate: Candidate) -> tuple[Verdict, float]:
        run, copies, changes = candidate.prepare(), self._copies, None
        try:
            self._expectation.spoil_outputs(copies)
            result, elapsed, run = self._watch.first_run(run, *copies.call)
            changes = copies.changes()
            verdict = self._expectation.judge(result, copies, changes)
        finally:
            copies.restore(changes)
        if verdict.ok:
            sampler = self._samplers[candidate.name] = Sampler(run, copies, changes, self._watch)
            if (calls := self._measuring.warmup) is not None:
                self._restoring(sampler.warm_up, calls, self._deadline, elapsed)
        return verdict, elapsed

    def settle(self, name: str, patience_ns: float) -> bool:
        return self._quiet.wait(name, patience_ns / 1e9)

    @np.errstate(all="ignore")
    def sample(self, name: str) -> float:
        elapsed: float = self._restoring(self._samplers[name].sample)
        self._quiet.ran(name)
        return elapsed

    def close(self) -> None:
        self._samplers.clear()

    def _expect(self) -> Expectation:
        copies = Copies(self._args, self._kwargs)
        length = self._reduction_length
        return Expectation(self._run_reference, copies, length, may_probe=self._may_probe)

    def _restoring(self, step: Callable[..., Any], *args: Any) -> Any:
        try:
            return step(*args)
        except (Exception, SystemExit):
            self._copies.restore()
            raise

    def _run_reference(self, /, *args: Any, **kwargs: Any) -> object:
        result, elapsed, self._waiting_reference = self._watch.first_run(
            self._reference, args, kwargs
        )
        self._reference_runs.append(elapsed)
        return result

    def _may_probe(self) -> bool:
        """Whether the reference may run once more, to tell a wrong result from a rounded one."""
        cost = min(self._reference_runs)
        total = sum(self._reference_runs[1:]) + cost
        if not self._samplers and total <= _LEAST_PROBING_NS:
            return True
        return total <= _PROBING_SHARE * self._budget and self._clock() + cost <= self._deadline
