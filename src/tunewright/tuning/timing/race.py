"""Finds the fastest of the candidates entered, with as few samples as the noise allows.

A candidate is checked and sampled as it enters. Those that are not clearly slower then take turns
in heats, so that a slow spell of the machine falls on all alike. The best few meet the favourite,
which is the first to pass its check, in a final. It is judged on ratios within each round, which
a drift in the machine's speed leaves alone, and goes on while a lead is within the noise.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median, median_low

from tunewright.support import counters
from tunewright.tuning.candidate import Candidate
from tunewright.tuning.checking.reference import describe
from tunewright.tuning.records.record import Benchmark, Status
from tunewright.tuning.timing.measure import Clock
from tunewright.tuning.timing.workbench import OutOfTime, TrialFailed, Workbench

_ENTRY_SAMPLE_SHARES = (0.1, 0.01)  # The most that each may take of the time left.
_ENTRY_WAITING_SHARE = 0.2  # Of the budget, for letting spinning threads stop.
_HEAT_SIZES = (32, 24, 16, 12, 8)
_AGREEMENT = 1.5
_STALL = 3.0
_BRIEF_NS = 1_000_000
_FINALISTS = 3
_FINAL_ROUNDS = 40
_EXTRA_FINALS = 4
_FEWEST_FINAL_ROUNDS = 3
_LEAST_GAIN = 0.02
_LEAST_GAIN_WITHOUT_FINAL = 0.1


@dataclass(eq=False)
class Runner:
    name: str
    status: Status = "ok"
    reason: str = ""
    largest_error: float = math.inf
    first_ns: float = 0.0  # The checked run. It was cold, so it is only an upper bound.
    sample_cost: float = 0.0
    samples: list[float] = field(default_factory=list)

    @property
    def median_ns(self) -> float:
        """Of only two runs the quicker counts, since the other may have met a stall."""
        if len(self.samples) < 2:
            return self.quickest_ns
        return median_low(self.samples)

    @property
    def quickest_ns(self) -> float:
        return min([self.first_ns, *self.samples])

    @property
    def is_borne_out(self) -> bool:
        """Whether two of its runs agree, or it has had three samples."""
        runs = sorted([self.first_ns, *self.samples])
        return len(runs) > 3 or (len(runs) > 1 and runs[1] <= _AGREEMENT * runs[0])

    def fail(self, problem: BaseException) -> None:
        self.status = "timeout" if isinstance(problem, TimeoutError) else "failed"
        self.reason = str(problem) if isinstance(problem, TrialFailed) else describe(problem)

    def benchmark(self) -> Benchmark:
        error = self.largest_error if math.isfinite(self.largest_error) else None
        if self.status != "ok":
            return Benchmark(self.name, self.status, self.reason, largest_error=error)
        timed = Benchmark(
            self.name, "ok", self.reason, self.median_ns, len(self.samples) or 1, error
        )
        if len(self.samples) < 2:
            return timed
        ordered, quarter = sorted(self.samples), len(self.samples) // 4
        return timed._replace(low_ns=ordered[quarter], high_ns=ordered[-1 - quarter])


class Race:
    """Starts no sample that is expected to end after `deadline`. `winner` is valid at any time."""

    def __init__(
        self,
        bench: Workbench,
        clock: Clock,
        deadline: float,
        samples: int | None = None,
        audit: Callable[[Candidate], None] | None = None,
    ) -> None:
        self._audit = audit
        self._bench, self._clock, self._deadline = bench, clock, deadline
        self._samples = samples
        self._most = samples or _FINAL_ROUNDS
        self._entry_patience = _ENTRY_WAITING_SHARE * (deadline - clock())
        self._finishing = False
        self._disturbed = False  # Whether a sample ran beside another candidate's threads.
        self._fair = True  # Whether no round of the final had such a sample.
        self.runners: list[Runner] = []
        self._out: set[Runner] = set()
        self._final_rounds: list[dict[Runner, float]] = []

    def enter(self, candidate: Candidate) -> Runner:
        """Raises `OutOfTime` if the workbench cannot pass the deadline to check it."""
        counters.count("trials")
        runner = Runner(candidate.name)
        try:
            verdict, runner.first_ns = self._bench.admit(candidate)
        except OutOfTime:
            raise
        except (Exception, SystemExit) as problem:
            runner.fail(problem)
        else:
            runner.largest_error, runner.sample_cost = verdict.largest_error, runner.first_ns
            if not verdict.ok:
                runner.status, runner.reason = "wrong", verdict.reason
        if self._audit:
            self._audit(candidate)
        self.runners.append(runner)
        for share in _ENTRY_SAMPLE_SHARES[: self._most]:
            # Where samples are dear, the time is better spent on the candidates still to come.
            if runner.sample_cost <= share * (self._deadline - self._clock()):
                self._round([runner])
        return runner

    def finish(self) -> None:
        self._finishing = True
        heats_end = (self._clock() + self._deadline) / 2
        self._repeat_doubtful_runs(heats_end)
        for number, size in enumerate(_HEAT_SIZES):
            self._drop_clear_losers()
            self._keep_best(size)
            due = [runner for runner in self._running() if len(runner.samples) < self._most]
            if self._clock() > heats_end or not self._round(due, number):
                break
        self._drop_clear_losers()
        self._keep_best(_FINALISTS)
        self._final(self._running(), self._most)
        for _ in range(0 if self._samples else _EXTRA_FINALS):
            best, gain, margin = self._lead()
            if best is None or not _LEAST_GAIN < gain <= margin:
                break
            self._out.update(r for r in self._running()[1:] if r is not best)
            self._final(self._running(), len(self._final_rounds) + _FINAL_ROUNDS)
        self._replace_cold_runs()

    def _replace_cold_runs(self) -> None:
        """A brief call's first run is mostly overhead, and a sample is worth passing the budget."""
        for runner in self._running():
            if not runner.samples and runner.first_ns < _BRIEF_NS:
                try:
                    runner.samples.append(self._bench.sample(runner.name))
                except OutOfTime:
                    return
                except (Exception, SystemExit) as problem:
                    runner.fail(problem)

    def winner(self) -> Runner | None:
        best, gain, margin = self._lead()
        if best and gain <= margin and (favourite := self._working()[0]) is self._running()[0]:
            return favourite
        return best

    def _lead(self) -> tuple[Runner | None, float, float]:
        """The fastest, its gain on the first who is still running, and the least that counts."""
        running = self._running()
        if not running:
            return None, 0.0, 0.0
        first = running[0]
        rounds = [times for times in self._final_rounds if times.keys() >= set(running)]
        if len(rounds) < _FEWEST_FINAL_ROUNDS:
            best = min(running, key=lambda runner: runner.median_ns)
            return best, 1 - best.median_ns / max(first.median_ns, 1), _LEAST_GAIN_WITHOUT_FINAL
        ratios = {r: [times[r] / max(times[first], 1) for times in rounds] for r in running}
        best = min(running, key=lambda runner: median(ratios[runner]))
        return best, 1 - median(ratios[best]), max(_LEAST_GAIN, 2 * _noise(ratios[best]))

    def _working(self) -> list[Runner]:
        return [runner for runner in self.runners if runner.status == "ok"]

    def _running(self) -> list[Runner]:
        """If all who were left have failed since, those who had dropped out are back."""
        working = self._working()
        return [runner for runner in working if runner not in self._out] or working

    def _repeat_doubtful_runs(self, end: float) -> None:
        """Whoever looks slow on runs that disagree, or on one, runs again. The favourite first."""
        working = self._working()
        best = min((runner.median_ns for runner in working), default=0.0)
        for runner in working[:1] + sorted(working[1:], key=lambda runner: runner.sample_cost):
            while runner.status == "ok" and runner.median_ns > _AGREEMENT * best:
                if self._is_known(runner) or len(runner.samples) >= self._most:
                    break
                is_late = runner is not working[0] and self._clock() + runner.sample_cost > end
                if is_late or not self._round([runner]):
                    break

    def _is_known(self, runner: Runner) -> bool:
        """A cold run and a stall can agree by chance, so the favourite needs a second sample."""
        return runner.is_borne_out and (len(runner.samples) > 1 or runner is not self.runners[0])

    def _drop_clear_losers(self) -> None:
        running = self._running()
        # A leader's latest sample shows whether the machine has slowed since its earlier ones.
        best = min((max([r.median_ns, *r.samples[-1:]]) for r in running), default=0.0)
        for runner in running:
            # Noise only ever adds time, so even the quickest run has to be far behind.
            behind = 1.25 if len(runner.samples) > 2 else 3.0
            if self._is_known(runner) and runner.quickest_ns > behind * best:
                self._out.add(runner)
                runner.reason = "dropped early: clearly slower"

    def _keep_best(self, count: int) -> None:
        behind = sorted(self._running(), key=lambda runner: runner.median_ns)[count:]
        self._out.update(set(behind).difference(self._working()[:1]))

    def _final(self, finalists: list[Runner], length: int) -> None:
        rounds = self._final_rounds
        while (len(finalists) > 1 or self._samples) and len(rounds) < length:
            self._disturbed = False
            if not self._round(finalists, len(rounds)):
                break
            if self._disturbed and self._fair and len(rounds) >= _FEWEST_FINAL_ROUNDS:
                break  # There is no more time to wait, and a few fair rounds beat many unfair.
            self._fair &= not self._disturbed
            finalists = [runner for runner in finalists if runner.status == "ok"]
            rounds.append({runner: runner.samples[-1] for runner in finalists})
        for runner in finalists:
            if (
                len(own := [times[runner] for times in rounds if runner in times])
                >= _FEWEST_FINAL_ROUNDS
            ):
                runner.samples = own
            runner.samples = runner.samples[-length:]

    def _round(self, runners: list[Runner], number: int = 0) -> bool:
        """One sample of each, unless they would not all fit in the time left."""
        runners = [runner for runner in runners if runner.status == "ok"]
        if not runners or self._clock() + sum(r.sample_cost for r in runners) > self._deadline:
            return False
        for runner in reversed(runners) if number % 2 else runners:
            try:
                self._sample(runner)
            except OutOfTime:
                return False
            except (Exception, SystemExit) as problem:
                runner.fail(problem)
        return True

    def _sample(self, runner: Runner) -> None:
        began = self._clock()
        patience = (self._deadline - began - runner.sample_cost) / 2
        if not self._finishing:
            patience = min(patience, self._entry_patience)
        self._disturbed |= not self._bench.settle(runner.name, patience)
        start = self._clock()
        self._entry_patience -= start - began
        if start > self._deadline:
            raise OutOfTime
        runner.samples.append(sample := self._bench.sample(runner.name))
        runner.sample_cost = self._clock() - start
        if sample > _STALL * runner.median_ns:  # It must not keep the runner out of later rounds.
            runner.sample_cost -= sample - runner.median_ns


def _noise(values: list[float]) -> float:
    """The standard error of the median, estimated in a way that outliers do not sway."""
    middle = median(values)
    return 1.86 * median(abs(value - middle) for value in values) / math.sqrt(len(values))
