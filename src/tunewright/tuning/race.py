"""Finds the fastest of the candidates entered, with as few samples as the noise allows.

A candidate is checked and sampled as it enters. Those that are not clearly slower then take turns
in heats, so that a slow spell of the machine falls on all alike. The best few meet the favourite,
which is the first to pass its check, in a final whose samples alone decide.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from statistics import median

from tunewright.support import counters
from tunewright.tuning.candidate import Candidate
from tunewright.tuning.measure import Clock
from tunewright.tuning.record import Benchmark, Status
from tunewright.tuning.validate import describe
from tunewright.tuning.workbench import Workbench

_ENTRY_SAMPLES = 2
_HEATS = 5
_FINALISTS = 3
_FINAL_ROUNDS = 25
_FEWEST_FINAL_ROUNDS = 3
_LEAST_GAIN = 0.02
_UNKNOWN_NOISE = 0.1  # Relative, for a candidate with too few samples to tell.


@dataclass(eq=False)
class Runner:
    name: str
    status: Status = "ok"
    reason: str = ""
    largest_error: float = math.inf
    first_ns: float = 0.0  # The checked run. It was cold, so it counts only if nothing else does.
    sample_cost: float = 0.0
    samples: list[float] = field(default_factory=list)

    @property
    def median_ns(self) -> float:
        return median(self.samples or [self.first_ns])

    @property
    def noise_ns(self) -> float:
        """The standard error of the median, estimated in a way that outliers do not sway."""
        middle = self.median_ns
        if len(self.samples) < 3:
            return _UNKNOWN_NOISE * middle
        deviation = median(abs(sample - middle) for sample in self.samples)
        return 1.86 * deviation / math.sqrt(len(self.samples))

    def fail(self, problem: Exception) -> None:
        self.status = "timeout" if isinstance(problem, TimeoutError) else "failed"
        self.reason = describe(problem)

    def benchmark(self) -> Benchmark:
        error = self.largest_error if math.isfinite(self.largest_error) else None
        if self.status != "ok":
            return Benchmark(self.name, self.status, self.reason, largest_error=error)
        return Benchmark(
            self.name, "ok", self.reason, self.median_ns, len(self.samples) or 1, error
        )


class Race:
    """Starts no sample that is expected to end after `deadline`. `winner` is valid at any time."""

    def __init__(self, bench: Workbench, clock: Clock, deadline: float) -> None:
        self._bench, self._clock, self._deadline = bench, clock, deadline
        self.runners: list[Runner] = []
        self._out: set[Runner] = set()

    def enter(self, candidate: Candidate) -> Runner:
        counters.count("trials")
        runner = Runner(candidate.name)
        try:
            verdict, runner.first_ns = self._bench.admit(candidate)
        except Exception as problem:
            runner.fail(problem)
        else:
            runner.largest_error, runner.sample_cost = verdict.largest_error, runner.first_ns
            if not verdict.ok:
                runner.status, runner.reason = "wrong", verdict.reason
        self.runners.append(runner)
        for _ in range(_ENTRY_SAMPLES):
            # Where samples are dear, the time is better spent on the candidates still to come.
            if runner.sample_cost * 10 <= self._deadline - self._clock():
                self._round([runner])
        return runner

    def finish(self) -> None:
        heats_end = (self._clock() + self._deadline) / 2
        for number in range(_HEATS):
            self._drop_clear_losers()
            if self._clock() > heats_end or not self._round(self._running(), number):
                break
        self._drop_clear_losers()
        running = self._running()
        best = sorted(running, key=lambda runner: runner.median_ns)[:_FINALISTS]
        finalists = [*best, *self._working()[:1]]
        self._out.update(runner for runner in running if runner not in finalists)
        self._final(self._running())

    def winner(self) -> Runner | None:
        running = self._running()
        if not running:
            return None
        best = min(running, key=lambda runner: runner.median_ns)
        favourite = self._working()[0]
        noise = 2 * math.hypot(best.noise_ns, favourite.noise_ns)
        margin = max(noise, _LEAST_GAIN * favourite.median_ns)
        keeps_place = favourite in running and favourite.median_ns - best.median_ns <= margin
        return favourite if keeps_place else best

    def _working(self) -> list[Runner]:
        return [runner for runner in self.runners if runner.status == "ok"]

    def _running(self) -> list[Runner]:
        """If all who were left have failed since, those who had dropped out are back."""
        working = self._working()
        return [runner for runner in working if runner not in self._out] or working

    def _drop_clear_losers(self) -> None:
        running = self._running()
        best = min((runner.median_ns for runner in running), default=0.0)
        for runner in running:
            # Noise only ever adds time, so even the quickest sample has to be far behind.
            behind = 1.25 if len(runner.samples) > _ENTRY_SAMPLES else 2.0
            if runner.samples and min(runner.samples) > behind * best:
                self._out.add(runner)
                runner.reason = "dropped early: clearly slower"

    def _final(self, finalists: list[Runner]) -> None:
        rounds = 0
        while len(finalists) > 1 and rounds < _FINAL_ROUNDS and self._round(finalists, rounds):
            rounds += 1
        if rounds >= _FEWEST_FINAL_ROUNDS:
            for runner in finalists:
                del runner.samples[:-rounds]

    def _round(self, runners: list[Runner], number: int = 0) -> bool:
        """One sample of each, unless they would not all fit in the time left."""
        runners = [runner for runner in runners if runner.status == "ok"]
        if not runners or self._clock() + sum(r.sample_cost for r in runners) > self._deadline:
            return False
        for runner in reversed(runners) if number % 2 else runners:
            start = self._clock()
            if start > self._deadline:
                return False
            try:
                runner.samples.append(self._bench.sample(runner.name))
            except Exception as problem:
                runner.fail(problem)
            runner.sample_cost = self._clock() - start
        return True
