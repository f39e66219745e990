"""Tunes a function for one signature.

Whole plans race first, one for each strategy, and each is held against the plain function. The
rest of the budget goes to the winner's kernels. Last, the tuned plan must beat NumPy itself.
"""

from __future__ import annotations

import time
from functools import partial

from tunewright.backends.records import LaunchCandidate
from tunewright.graph.call import Call
from tunewright.graph.measuring import cost_model, plan_records
from tunewright.graph.measuring.contest import OUT_OF_TIME, Contest
from tunewright.graph.measuring.kernels import tune_kernels
from tunewright.graph.measuring.reference import Reference
from tunewright.graph.measuring.subject import Subject
from tunewright.graph.measuring.timing import duel
from tunewright.graph.specialisation import Specialisation
from tunewright.graph.strategies import NUMPY
from tunewright.graph.variant import Variant
from tunewright.runtime.measuring.launch_tuning import BEING_TUNED, environment
from tunewright.runtime.measuring.trial import on_trial
from tunewright.support.counters import count
from tunewright.support.digest import digest
from tunewright.support.errors import KernelFault
from tunewright.tuning import Benchmark, TuningRecord, Verdict
from tunewright.tuning.records import archive
from tunewright.tuning.records.record import format_time
from tunewright.tuning.tuner import is_due, whole_budget

_PLANS_SHARE, _DUEL_SHARE = 0.4, 0.05
_CLEAR_LEAD = 2.0
"""A plan that was so many times as fast as the reference needs no closer comparison."""


@on_trial()
def tune_plan(variant: Variant, call: Call, budget: float) -> TuningRecord:
    """The variant takes up the outcome."""
    if record := _finished(variant):
        return record
    with archive.claim(digest("plan", variant.key, environment(variant.backend))) as granted:
        if not granted:
            return _blank(variant, call)._replace(notes=(BEING_TUNED,))
        return _finished(variant) or _Tuning(variant, call, budget).run()


def _finished(variant: Variant) -> TuningRecord | None:
    """The stored record, if tuning has nothing to add to it or to those of its kernels."""
    if (record := variant.stored()) is None or is_due(record):
        return None
    variant.adopt(record)
    spec, records = variant.spec, _standing_records(variant.spec)
    untuned = plan_records.left_untuned(record)
    is_missing = (
        not r and c.key not in untuned for c, r in zip(spec.choices, records, strict=True)
    )
    if any(is_missing) and not variant.runs_in_numpy:
        return None
    spec.adopt(records)
    return record


def _standing_records(spec: Specialisation) -> list[TuningRecord | None]:
    stored = (choices.stored() for choices in spec.choices)
    return [None if record and is_due(record) else record for record in stored]


def _blank(variant: Variant, call: Call) -> TuningRecord:
    backend, declared = variant.backend, variant.strategies[0].name
    return TuningRecord(
        plan_records.TUNER_NAME,
        variant.key,
        backend.name,
        declared,
        variant.spec.strategy.name,
        "declared",
        description=f"{variant.terms.name}: {call.describe()}",
        environment=environment(backend),
        checksum=plan_records.planner_id(),
        budget=whole_budget(),
    )


class _Tuning:
    def __init__(self, variant: Variant, call: Call, budget: float) -> None:
        self._variant, self._budget, self._started = variant, budget, time.monotonic()
        self._blank = _blank(variant, call)
        self._subject = Subject(variant.spec, call)
        self._reference = Reference(variant.spec, self._subject)
        self._numpy_is_close = False

    def run(self) -> TuningRecord:
        variant = self._variant
        record = self._race_plans() if self._reference.is_repeatable else self._unchecked()
        spec = variant.spec
        standing = _standing_records(spec)
        deadline = self._started + (1 - _DUEL_SHARE * self._numpy_is_close) * self._budget
        if record.winner:
            plan_records.keep(record._replace(complete=False, budget=0.0))  # In case of Ctrl-C.
        records = tune_kernels(spec, self._subject, standing, deadline)
        spec.adopt(records)
        if not any(new and new.source == "measured" for new in records):
            count("tunings")  # Otherwise the kernels' searches have been counted.
        record = self._noting_untuned(record, records)
        if self._numpy_is_close:
            record = self._against_numpy(record)
        record = record._replace(seconds=time.monotonic() - self._started)
        plan_records.keep(record)
        variant.record = record
        return record

    def _race_plans(self) -> TuningRecord:
        """If a record stands, its plan is only checked: the size or a kernel may be new."""
        variant, record = self._variant, self._variant.stored()
        contest = Contest(variant, self._reference, _PLANS_SHARE * self._budget)
        if record and not is_due(record):
            contest.run([variant.spec.strategy], varies_policy=False)
            record = plan_records.without_numpy(record)._replace(source="measured")
        else:
            variant.spec = contest.run(variant.strategies, not variant.terms.pinned)
            record = self._record(contest.benchmarks(variant.spec))
            cost_model.learn(variant.backend, contest.lessons())
        if contest.was_interrupted:
            plan_records.keep(record._replace(complete=False, budget=0.0))
            raise KeyboardInterrupt
        if not self._reference.is_numpy:
            return record
        is_close = contest.reference_ns < _CLEAR_LEAD * contest.winner_ns
        self._numpy_is_close = is_close and variant.backend.memory() is None
        self._numpy_is_close &= not variant.terms.pinned
        return record._replace(reference_ns=contest.reference_ns)

    def _unchecked(self) -> TuningRecord:
        """Two right runs may differ, so only the default plan runs."""
        spec = self._variant.spec
        started = time.perf_counter_ns()
        self._reference.require_no_fault(spec.program)
        elapsed = time.perf_counter_ns() - started
        reason = "a kernel's results depend on the order of its atomics, so no plan can be checked"
        details = plan_records.details_of(spec.strategy, len(spec.choices))
        own = Benchmark(spec.strategy.name, "ok", reason, elapsed, 1, details=details)
        names = (strategy.name for strategy in self._variant.strategies)
        return self._record(
            [own if n == own.name else Benchmark(n, "skipped", reason) for n in names]
        )

    def _record(self, benchmarks: list[Benchmark]) -> TuningRecord:
        blank = self._blank
        own = (each._replace(key=blank.key, backend=blank.backend) for each in benchmarks)
        return blank._replace(
            selected=self._variant.spec.strategy.name,
            source="measured",
            benchmarks=tuple(own),
            complete=not any(each.reason.startswith(OUT_OF_TIME) for each in benchmarks),
        )

    def _noting_untuned(
        self, record: TuningRecord, records: list[TuningRecord | None]
    ) -> TuningRecord:
        pairs = list(zip(self._variant.spec.choices, records, strict=True))
        # A kernel that someone else is tuning will have a record soon.
        untuned = {c.key for c, r in pairs if not r or (c.is_final(r) and r.source == "declared")}
        of_other_sizes = plan_records.left_untuned(record) - {c.key for c, _ in pairs}
        record = plan_records.leaving_untuned(record, untuned | of_other_sizes)
        if unreached := records.count(None):
            note = f"{OUT_OF_TIME} before {unreached} of {len(records)} kernels"
            return record._replace(notes=(note,), complete=False)
        return record

    def _against_numpy(self, record: TuningRecord) -> TuningRecord:
        outcome = duel(self._variant.spec, self._subject, _DUEL_SHARE * self._budget)
        record = record._replace(reference_ns=outcome.numpy_ns)
        if not outcome.numpy_wins:
            return record
        note = f"{NUMPY} beat the tuned plan's {format_time(outcome.compiled_ns)}"
        record = plan_records.won_by_numpy(record, outcome.numpy_ns, outcome.rounds)
        return record._replace(notes=(*record.notes, note))


@on_trial()
def compare_candidates(spec: Specialisation, call: Call) -> None:
    """Raises TuneError unless the function is right with each candidate of each kernel."""
    reference, defaults = Reference(spec, Subject(spec, call)), spec.defaults
    if not reference.is_repeatable:
        return
    try:
        reference.require_no_fault(spec.program_with(defaults))
    except KernelFault:
        return  # The caller's own run raises the kernel's error.

    def judge(number: int, candidate: LaunchCandidate) -> Verdict:
        program = spec.program_with([*defaults[:number], candidate, *defaults[number + 1 :]])
        return reference.check(spec, program)

    for number, choices in enumerate(spec.choices):
        choices.require_agreement(partial(judge, number))
