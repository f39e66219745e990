"""Finds the fastest of the candidates entered, with as few samples as the noise allows.

A candidate is checked and sampled as it enters. Those that are not clearly slower then take turns
in heats, so that a slow spell of the machine falls on all alike. The best few meet the favourite,
which is the first to pass its check, in a final. It is judged on ratios within each round, which
a drift in the machine's speed leaves alone.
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

_ENTRY_SAMPLE_SHARES = (0.1, 0.01)  # The most that each may take of the time left.
_HEATS = 5
_FINALISTS = 3
_FINAL_ROUNDS = 40
_FEWEST_FINAL_ROUNDS = 3
_LEAST_GAIN = 0.02
_LEAST_GAIN_WITHOUT_FINAL = 0.1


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
        self._final_rounds: list[dict[Runner, float]] = []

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
        for share in _ENTRY_SAMPLE_SHARES:
            # Where samples are dear, the time is better spent on the candidates still to come.
            if runner.sample_cost <= share * (self._deadline - self._clock()):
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
        first = running[0]
        rounds = [times for times in self._final_rounds if times.keys() >= set(running)]
        if len(rounds) >= _FEWEST_FINAL_ROUNDS:
            ratios = {r: [times[r] / max(times[first], 1) for times in rounds] for r in running}
            best = min(running, key=lambda runner: median(ratios[runner]))
            ratio, margin = median(ratios[best]), max(_LEAST_GAIN, 2 * _noise(ratios[best]))
        else:
            best = min(running, key=lambda runner: runner.median_ns)
            ratio, margin = best.median_ns / max(first.median_ns, 1), _LEAST_GAIN_WITHOUT_FINAL
        return first if first is self._working()[0] and ratio >= 1 - margin else best

    def _working(self) -> list[Runner]:
        return [runner for runner in self.runners if runner.status == "ok"]

    def _running(self) -> list[Runner]:
        """If all who were left have failed since, those who had dropped out are back."""
        working = self._working()
        return [runner for runner in working if runner not in self._out] or working

    def _drop_clear_losers(self) -> None:
        running = self._running()
        # A leader's latest sample shows whether the machine has slowed since its earlier ones.
        best = min((max([r.median_ns, *r.samples[-1:]]) for r in running), default=0.0)
        for runner in running:
            # Noise only ever adds time, so even the quickest sample has to be far behind.
            behind = 1.25 if len(runner.samples) > 2 else 3.0
            if runner.samples and min(runner.samples) > behind * best:
                self._out.add(runner)
                runner.reason = "dropped early: clearly slower"

    def _final(self, finalists: list[Runner]) -> None:
        rounds = self._final_rounds
        while len(finalists) > 1 and len(rounds) < _FINAL_ROUNDS:
            if not self._round(finalists, len(rounds)):
                break
            finalists = [runner for runner in finalists if runner.status == "ok"]
            rounds.append({runner: runner.samples[-1] for runner in finalists})
        if len(rounds) >= _FEWEST_FINAL_ROUNDS:
            for runner in finalists:
                runner.samples = [times[runner] for times in rounds]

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


def _noise(values: list[float]) -> float:
    """The standard error of the median, estimated in a way that outliers do not sway."""
    middle = median(values)
    return 1.86 * median(abs(value - middle) for value in values) / math.sqrt(len(values))
