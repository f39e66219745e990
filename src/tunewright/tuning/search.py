"""Decides which candidates enter the race, spends the budget, and writes the record."""

from __future__ import annotations

import json
from collections.abc import Sequence

from tunewright.support import counters
from tunewright.support.errors import TuneError
from tunewright.tuning import progress
from tunewright.tuning.candidate import Candidate, canonical
from tunewright.tuning.measure import Clock
from tunewright.tuning.options import DEFAULT_MEASURING, Measuring
from tunewright.tuning.progress import Event
from tunewright.tuning.race import Race
from tunewright.tuning.record import Benchmark, TuningRecord
from tunewright.tuning.workbench import Workbench

# Shares of the budget. What is left after the entries goes to the heats and the final.
_REFERENCE_SHARE = 0.05
_ENTRY_SHARE = 0.75


def search(
    blank: TuningRecord,
    candidates: Sequence[Candidate],
    earlier: TuningRecord | None,
    bench: Workbench,
    budget: float,
    clock: Clock,
    measuring: Measuring = DEFAULT_MEASURING,
) -> tuple[TuningRecord, bool]:
    """Fill in a blank record. Also tells whether Ctrl-C cut the search short.

    The budget covers the reference, preparing, checking and timing. It is passed only by a step
    that takes longer than those before it, or to find one candidate that works.
    """
    counters.count("tunings")
    entrants, kept, notes = _entrants(candidates, earlier)
    start, allowed = clock(), budget * 1e9
    race = Race(bench, clock, start + allowed)
    event = Event("started", blank.name, blank.key, 0, len(entrants))
    record, interrupted = None, False
    progress.emit(event)
    try:
        reference_ns = bench.run_reference(start + _REFERENCE_SHARE * allowed)
        try:
            _enter_in_order(race, entrants, event, clock, start, allowed)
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
            _enter_in_order(race, others, event._replace(total=len(others)), clock, start, allowed)
        record = _conclude(blank, candidates, race, kept, left_out)._replace(
            reference_ns=reference_ns, seconds=(clock() - start) / 1e9, notes=(*blank.notes, *notes)
        )
    finally:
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


def _enter_in_order(
    race: Race, entrants: list[Candidate], event: Event, clock: Clock, start: int, allowed: float
) -> None:
    began = clock()
    for done, candidate in enumerate(entrants):
        now = clock()
        expected_end = now + (now - began) / max(done, 1)
        # A single rival may use the whole budget: without one there is nothing to choose.
        share = _ENTRY_SHARE if done > 1 else 1.0
        if expected_end > start + share * allowed and race.winner() is not None:
            return
        progress.emit(event._replace(kind="trying", done=done, candidate=candidate.name))
        race.enter(candidate)


def _conclude(
    blank: TuningRecord,
    candidates: Sequence[Candidate],
    race: Race,
    kept: dict[str, Benchmark],
    left_out: str,
) -> TuningRecord:
    winner = race.winner()
    if winner is None:
        reasons = "".join(f"\n  {r.name}: {r.status}: {r.reason}" for r in race.runners)
        raise TuneError(f"{blank.name}: no candidate matches the reference{reasons}")
    measured = {runner.name: runner.benchmark() for runner in race.runners}
    benchmarks = []
    for each in candidates:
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
