"""Decides which candidates enter the race, spends the budget, and writes the record."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence

from tunewright.support import counters
from tunewright.support.errors import TuneError
from tunewright.tuning import progress
from tunewright.tuning.candidate import Candidate, canonical
from tunewright.tuning.guide import Guide
from tunewright.tuning.options import DEFAULT_MEASURING, Measuring
from tunewright.tuning.progress import Event
from tunewright.tuning.records.record import Benchmark, TuningRecord
from tunewright.tuning.timing.measure import Clock
from tunewright.tuning.timing.race import Race
from tunewright.tuning.timing.workbench import OutOfTime, Workbench

_ENTRY_SHARE = 0.75  # What is left of the budget goes to the heats and the final.
# A record of a space with more points lists only the quickest of them, and some that failed.
_MOST_LISTED, _QUICKEST_LISTED, _FAULTS_LISTED = 100, 48, 16


def search(
    blank: TuningRecord,
    candidates: Sequence[Candidate],
    earlier: TuningRecord | None,
    bench: Workbench,
    budget: float,
    clock: Clock,
    measuring: Measuring = DEFAULT_MEASURING,
    audit: Callable[[Candidate | None], None] | None = None,
) -> tuple[TuningRecord, bool]:
    """Fill in a blank record. Also tells whether Ctrl-C cut the search short.

    The budget covers the reference, preparing, checking and timing. It is passed only by a step
    that takes longer than those before it, to find one candidate that works, or for one
    sample of a brief call. In isolation it is never passed.
    """
    counters.count("tunings")
    entrants, kept, notes = _entrants(candidates, earlier)
    start, allowed = clock(), budget * 1e9
    race = Race(bench, clock, start + allowed, measuring.samples, audit)
    event = Event("started", blank.name, blank.key, 0, len(entrants))
    record, interrupted = None, False
    progress.emit(event)
    try:
        reference_ns = bench.open(candidates, start + allowed)
        if audit:
            audit(None)
        try:
            _enter(race, Guide(entrants, measuring.seed), event, clock, start, allowed)
            race.finish()
        except KeyboardInterrupt:
            if race.winner() is None:
                raise
            interrupted = True
        left_out = "tuning was interrupted" if interrupted else "the budget ran out"
        if interrupted or len(race.runners) < len(entrants):
            notes.append(f"{left_out} after {len(race.runners)} of {len(entrants)} candidates")
        if race.winner() is None:  # The holder has failed, so those it beat get another chance.
            tried = {runner.name for runner in race.runners}
            others = [each for each in candidates if each.name not in tried]
            guide = Guide(others, measuring.seed)
            _enter(race, guide, event._replace(total=len(others)), clock, start, allowed)
        record = _conclude(
            blank._replace(notes=(*blank.notes, *notes)), candidates, race, kept, left_out
        )
        outcomes = kept | {runner.name: runner.benchmark() for runner in race.runners}
        all_closed = all(c.name in outcomes and not outcomes[c.name].is_open for c in candidates)
        record = record._replace(
            reference_ns=reference_ns,
            seconds=(clock() - start) / 1e9,
            complete=all_closed,
            budget=0.0 if interrupted else blank.budget,
        )
    finally:
        bench.close()
        progress.emit(event._replace(kind="finished", done=event.total, record=record))
    return record, interrupted


def _entrants(
    candidates: Sequence[Candidate], earlier: TuningRecord | None
) -> tuple[list[Candidate], dict[str, Benchmark], list[str]]:
    """Who must be measured, the earlier benchmarks that still stand, and notes on why."""
    if earlier is None:
        return list(candidates), {}, []
    if reason := earlier.refusal(candidates):
        return list(candidates), {}, [f"the stored winner {earlier.selected} is refused: {reason}"]
    today = {each.name: each for each in candidates}
    kept = {
        old.name: old
        for old in earlier.benchmarks
        if old.name in today and old.status != "skipped"
        if old.difference_from(today[old.name]) is None
    }
    entrants = [today[earlier.selected], *(each for each in candidates if each.name not in kept)]
    return entrants, kept, [f"only new candidates were measured against {earlier.selected}"]


def _enter(
    race: Race, guide: Guide, event: Event, clock: Clock, start: int, allowed: float
) -> None:
    began = clock()
    for done, candidate in enumerate(guide):
        now = clock()
        expected_end = now + (now - began) / max(done, 1)
        # A single rival may use the whole budget: without one there is nothing to choose.
        share = _ENTRY_SHARE if done > 1 else 1.0
        if expected_end > start + share * allowed and race.winner() is not None:
            return
        progress.emit(event._replace(kind="trying", done=done, candidate=candidate.name))
        try:
            runner = race.enter(candidate)
        except OutOfTime:
            return
        guide.tell(runner.name, runner.median_ns if runner.status == "ok" else math.inf)


def _conclude(
    blank: TuningRecord,
    candidates: Sequence[Candidate],
    race: Race,
    kept: dict[str, Benchmark],
    left_out: str,
) -> TuningRecord:
    winner = race.winner()
    if winner is None:
        shown = race.runners[:_MOST_LISTED]
        reasons = "".join(f"\n  {r.name}: {r.status}: {r.reason}" for r in shown)
        if unlisted := len(race.runners) - len(shown):
            reasons += f"\n  and {unlisted} more"
        if untried := len(candidates) - len(race.runners):
            reasons += f"\n  {left_out} before the other {untried}"
        raise TuneError(f"{blank.name}: no candidate matches the reference{reasons}")
    measured = {runner.name: runner.benchmark() for runner in race.runners}
    listed = _worth_listing(candidates, kept | measured, winner.name)
    if len(listed) < len(candidates):
        note = f"{len(listed)} of the {len(candidates)} candidates are listed"
        blank = blank._replace(notes=(*blank.notes, note))
    benchmarks = []
    for each in listed:
        if each.name in kept and each.name not in measured:
            benchmarks.append(kept[each.name])
            continue
        outcome = measured.get(each.name) or Benchmark(each.name, "skipped", left_out)
        benchmarks.append(
            outcome._replace(
                key=blank.key,
                backend=blank.backend,
                description=blank.description,
                fingerprint=each.fingerprint,
                details=json.loads(canonical(each.details)),
            )
        )
    return blank._replace(selected=winner.name, source="measured", benchmarks=tuple(benchmarks))


def _worth_listing(
    candidates: Sequence[Candidate], known: dict[str, Benchmark], winner: str
) -> Sequence[Candidate]:
    points = [each.name for each in candidates if each.parameters]
    if len(points) <= _MOST_LISTED:
        return candidates
    tried = [known[name] for name in points if name in known]
    timed = sorted((b for b in tried if b.status == "ok"), key=lambda b: b.median_ns or 0.0)
    faults = [each for each in tried if each.status != "ok"]
    names = {each.name for each in timed[:_QUICKEST_LISTED] + faults[:_FAULTS_LISTED]}
    names |= {candidates[0].name, winner}
    return [each for each in candidates if each.name in names or not each.parameters]
