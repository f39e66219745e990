"""Races whole plans, one for each strategy, and writes what came of it as a record."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tunewright.graph.measuring import cost_model, plan_records
from tunewright.graph.measuring.estimates import nodes_of
from tunewright.graph.measuring.reference import Reference
from tunewright.graph.specialisation import Specialisation
from tunewright.graph.strategies import RECOMPUTE_LEVELS, Strategy
from tunewright.graph.tracing import Unsupported
from tunewright.graph.variant import Variant
from tunewright.runtime.measuring.device_trial import Uploads
from tunewright.support.errors import CompileError, DeviceError, KernelFault, TuneError
from tunewright.tuning import Benchmark, Candidate, Verdict
from tunewright.tuning.checking.reference import describe
from tunewright.tuning.checking.validate import Expectation
from tunewright.tuning.records.record import format_time
from tunewright.tuning.timing.race import Race, Runner
from tunewright.tuning.timing.workbench import LocalWorkbench

OUT_OF_TIME = "the budget ran out"
_COMPILING_NS, _PLANNING_NODE_NS = 25e6, 100e3
"""What a kernel takes to be ranked and compiled, and a node to be planned on its own."""
_PYTHON_LAUNCH_NS, _OVERHEAD_SHARE = 100e3, 0.1
_clock = time.perf_counter_ns


class _Bench(LocalWorkbench):
    def __init__(self, reference: Reference, plans: dict[str, Specialisation]) -> None:
        super().__init__(reference.run, reference.subject.arrays, None, reference.length, _clock)
        self._standard, self._plans = reference, plans
        self.first_problem: Exception | None = None

    def _expect(self) -> Expectation:
        return self._standard.expectation(self._run_reference)

    def admit(self, candidate: Candidate) -> tuple[Verdict, float]:
        try:
            verdict, elapsed = super().admit(candidate)
        except (CompileError, DeviceError) as problem:
            self.first_problem = self.first_problem or problem
            raise
        plan = self._plans[candidate.name]
        verdict = self._standard.confirmed(verdict, self._expectation, plan)
        if verdict.ok and elapsed < _PYTHON_LAUNCH_NS * len(plan.steps) / _OVERHEAD_SHARE:
            # The checked run was in Python, and the next prepares the native path.
            elapsed = min(self.sample(candidate.name) for _ in range(2))
        return verdict, elapsed


class Contest:
    """The first plan to enter is checked whatever that costs, and others only while there is time.

    A strategy that is tried with several policies gets the benchmark of its fastest.
    """

    def __init__(self, variant: Variant, reference: Reference, seconds: float) -> None:
        self._variant, self._reference = variant, reference
        self._deadline = _clock() + seconds * 1e9
        self._plans: dict[str, Specialisation] = {}
        self._bench = _Bench(reference, self._plans)
        self._race = Race(self._bench, _clock, self._deadline)
        self._uploads = Uploads()
        self._entered: dict[Hashable, Runner] = {}
        self._outcomes: dict[Strategy, Runner | Benchmark] = {}
        self._factors = cost_model.corrections(variant.backend)
        self.reference_ns = 0.0
        self.was_interrupted = False

    def run(self, strategies: Sequence[Strategy], varies_policy: bool) -> Specialisation:
        """Gives the winner."""
        self._strategies = strategies
        try:
            self._open()
            for strategy in strategies:
                self._consider(strategy)
            if varies_policy and (leader := self._race.winner()):
                self._vary_recomputing(self._plans[leader.name].strategy)
            self._race.finish()
        except KeyboardInterrupt:
            if self._race.winner() is None:
                raise
            self.was_interrupted = True
        finally:
            self._bench.close()
        if winner := self._race.winner():
            return self._plans[winner.name]
        if self._bench.first_problem:
            raise self._bench.first_problem
        try:
            self._reference.require_no_fault(self._variant.spec.program)
        except KernelFault as fault:
            if isinstance(fault.error, TuneError):  # Other errors are not NumPy's, so are faults.
                raise
        raise self._reference.mismatch(next(iter(self._outcomes.values())).reason)

    @property
    def winner_ns(self) -> float:
        winner = self._race.winner()
        assert winner is not None
        return winner.median_ns

    def _open(self) -> None:
        try:
            self.reference_ns = self._bench.open((), self._deadline)
        except TuneError as problem:
            if problem.__cause__ is None:
                raise
            try:
                self._reference.require_no_fault(self._variant.spec.program)
            except KernelFault:
                raise KernelFault(problem.__cause__) from None
            raise self._reference.mismatch(f"NumPy raises {describe(problem.__cause__)}") from None

    def _vary_recomputing(self, leader: Strategy) -> None:
        for level in RECOMPUTE_LEVELS if leader.policy.fuse_pointwise else ():
            varied = leader._replace(policy=replace(leader.policy, recompute_up_to=level))
            if varied not in self._outcomes:
                self._consider(varied)

    def _consider(self, strategy: Strategy) -> None:
        outcome: Runner | Benchmark
        if self._entered and self._race.winner() and self._planning_ns(strategy) > self._left_ns():
            outcome = Benchmark(strategy.name, "skipped", OUT_OF_TIME)
        else:
            try:
                outcome = self._enter(self._variant.under(strategy))
            except (Unsupported, CompileError) as problem:
                outcome = Benchmark(strategy.name, "failed", describe(problem))
        self._outcomes[strategy] = outcome

    def _left_ns(self) -> float:
        return self._deadline - _clock()

    def _planning_ns(self, strategy: Strategy) -> float:
        spent = self._variant.spec.planning_seconds * 1e9
        if strategy.policy.fuse_pointwise:
            return spent
        return max(spent, _PLANNING_NODE_NS * len(nodes_of(self._variant.trace)))

    def _enter(self, plan: Specialisation) -> Runner | Benchmark:
        if twin := self._entered.get(plan.identity):
            return twin
        if self._entered and (reason := self._objection(plan)):
            return Benchmark(plan.strategy.name, "skipped", reason)
        name = f"{plan.strategy.name} {len(self._plans)}"
        self._plans[name] = plan
        runner = self._race.enter(Candidate(name, partial(self._trial, plan)))
        self._entered[plan.identity] = runner
        return runner

    def _trial(self, plan: Specialisation) -> Callable[..., Any]:
        return self._reference.subject.trial(plan.program, self._uploads)

    def _objection(self, plan: Specialisation) -> str | None:
        first = next(iter(self._plans.values()))
        if (needed := plan.peak_bytes()) > self._variant.most_bytes(first):
            return f"it would need {needed >> 20} MB, more than the job warrants"
        if (leader := self._race.winner()) is None:
            return None
        compiled = {choices.key for each in self._plans.values() for choices in each.choices}
        new_kernels = sum(choices.key not in compiled for choices in plan.choices)
        left = self._left_ns() - _COMPILING_NS * new_kernels - _PYTHON_LAUNCH_NS * len(plan.steps)
        ratio = self._estimate(plan) / max(self._estimate(self._plans[leader.name]), 1.0)
        if left > 2 * ratio * leader.median_ns:
            return None
        return f"{OUT_OF_TIME}; a call would take about {format_time(ratio * leader.median_ns)}"

    def _estimate(self, plan: Specialisation) -> float:
        return cost_model.estimate(plan.scores(), self._factors)

    def benchmarks(self, winner: Specialisation) -> list[Benchmark]:
        """One for each strategy."""
        found = []
        for strategy in self._strategies:
            tried = winner.strategy if strategy.name == winner.strategy.name else strategy
            # Ctrl-C may have come while the winner was being entered.
            entered = self._race.winner() if tried == winner.strategy else None
            outcome = self._outcomes.get(tried) or entered
            if isinstance(outcome, Runner):
                found.append(self._benchmark(tried, outcome))
            else:
                found.append(outcome or Benchmark(tried.name, "skipped", "tuning was interrupted"))
        return found

    def _benchmark(self, strategy: Strategy, runner: Runner) -> Benchmark:
        plan, measured = self._plans[runner.name], runner.benchmark()
        if plan.strategy.name != strategy.name and measured.status == "ok":
            measured = measured._replace(reason=f"the same kernels as {plan.strategy.name}")
        details = plan_records.details_of(strategy, len(plan.choices))
        return measured._replace(name=strategy.name, details=details)

    def lessons(self) -> list[tuple[cost_model.Scores, float]]:
        """What the cost model can learn from: warm runs of nothing but kernels, in turn."""
        timed = (r for r in self._race.runners if r.status == "ok" and r.samples)
        pairs = ((self._plans[runner.name], runner.median_ns) for runner in timed)
        return [(p.scores(), ns) for p, ns in pairs if not (p.has_host_steps or p.runs_as_tasks)]
