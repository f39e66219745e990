"""One key on one device: its candidates, its record, and who serves each call that has the key."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from tunewright.support import settings
from tunewright.support.digest import digest
from tunewright.support.errors import TuneError
from tunewright.tuning import progress
from tunewright.tuning.autotune import keys, pipeline, trials
from tunewright.tuning.autotune.captured import Captured
from tunewright.tuning.autotune.fingerprint import Survey
from tunewright.tuning.autotune.recipe import Lineup, Recipe
from tunewright.tuning.candidate import Candidate
from tunewright.tuning.checking.copies import Call
from tunewright.tuning.checking.reference import describe
from tunewright.tuning.records.drift import Drift
from tunewright.tuning.records.record import Benchmark, TuningRecord
from tunewright.tuning.tuner import Tuner, is_due

_MOST_REMEMBERED = 1024


class Device(NamedTuple):
    """`survey` is of the reference, then each function of the line-up, then the space's values."""

    name: str
    environment: str
    lineup: Lineup
    survey: Survey


class Decision(NamedTuple):
    """`record` is given if the candidate was measured. A `lasting` one holds for like calls."""

    candidate: Candidate
    record: TuningRecord | None = None
    lasting: bool = True


class Bucket:
    def __init__(
        self,
        recipe: Recipe,
        tuner: Tuner,
        clock: Callable[[], int],
        device: Device,
        key: Hashable,
        text: str,
    ) -> None:
        self._recipe, self._tuner, self._clock = recipe, tuner, clock
        self.device, self.text = device, text
        self._where = {"backend": device.name, "environment": device.environment}
        self.drift = Drift(clock)
        self._record: TuningRecord | None = None
        self._variants: dict[str, Candidate] = {}
        self._coverage: dict[str, trials.Coverage] = {}
        self._tried: dict[keys.Parts, Candidate] = {}
        self._stand_ins: dict[keys.Parts, Candidate] = {}

        lineup, survey = device.lineup, device.survey
        priorities = recipe.priorities(lineup, key)
        code = dict(zip(lineup.functions, survey.digests[1:], strict=False))
        calls_others = dict(zip(lineup.functions, survey.composites[1:], strict=False))
        self.candidates: dict[str, Candidate] = {}
        self._skipped: list[Benchmark] = []
        for each in sorted(lineup.candidates, key=lambda c: -priorities[lineup.owners[c.name]]):
            owner = lineup.owners[each.name]
            if priorities[owner] < 0:
                self._skipped.append(Benchmark(each.name, "skipped", "its priority is negative"))
            else:
                values = survey.digests[-1] if each.parameters else ""
                fingerprint = digest(survey.digests[0], code[owner], values)
                self.candidates[each.name] = each._replace(fingerprint=fingerprint)
        if not self.candidates:
            raise TuneError(f"{recipe.name}: every candidate has a negative priority for {text}")
        self.names = list(self.candidates)
        self._pipelines: dict[str, Candidate] = {}
        for name, each in self.candidates.items():
            if calls_others[lineup.owners[name]]:
                self._pipelines.setdefault(lineup.owners[name], each)
        self._reference = lineup.reference
        if survey.composites[0]:
            self._reference = pipeline.pinned(lineup.reference, None)

    def decide(self, call: Call, parts: keys.Parts) -> Decision:
        """Who is to serve the call. Only copies of its arguments are touched."""
        try:
            return self._decide(call, parts)
        except TuneError as problem:
            # Only the reference's failure is a plain TuneError with a cause.
            if type(problem) is not TuneError or self._recipe.inputs or not problem.__cause__:
                raise
            rejection = problem.__cause__
        raise rejection

    def reference_rejects(self, call: Call) -> bool:
        try:
            self._try([], call, until_one_works=False)
        except TuneError as problem:
            return not isinstance(problem, trials.Uncopyable)
        return False

    def _decide(self, call: Call, parts: keys.Parts) -> Decision:
        now = settings.current()
        if now.compare_all:
            self._compare_all(call)
        record = None if now.tune == "off" else self._record or self._stored()
        if record is None:
            if now.tune in ("off", "cache-only"):
                return Decision(self.candidates[self.names[0]])
            if self._tuner.find(self.text, self._listed({}), **self._where).state == "pending":
                return self._stand_in(call, parts)
            record = self._measure(call, now.budget)
            if record.source == "declared":
                return self._stand_in(call, parts)
            overlap_unseen = self._recipe.inputs and keys.has_overlap(parts)
            if record.source == "measured" and not overlap_unseen:
                return Decision(self._variants[record.selected], record)
        return self._serving(record, call, parts)

    def tune(self, call: Call, budget: float) -> TuningRecord:
        record = self._stored()
        if record is None or is_due(record):
            record = self._measure(call, budget)
        return record._replace(benchmarks=(*record.benchmarks, *self._skipped))

    def ban(self, record: TuningRecord, name: str, problem: Exception) -> None:
        self._tuner.ban(record._replace(selected=name), describe(problem))
        self._record = None

    def retire(self, record: TuningRecord) -> None:
        self._tuner.retire(record)
        self._record = None

    def _listed(self, sites: pipeline.Sites) -> list[Candidate]:
        return pipeline.variants(self.candidates.values(), self.device.lineup.owners, sites)

    def _stored(self) -> TuningRecord | None:
        unchecked = self._tuner.find(self.text, None, **self._where) if self._pipelines else None
        listed = self._listed(pipeline.recorded_sites(unchecked and unchecked.record))
        record = self._tuner.lookup(self.text, listed, **self._where)
        if record:
            self._adopt(record, listed)
            progress.emit(progress.Event("finished", record.name, record.key, 0, 0, record=record))
        return record

    def _adopt(self, record: TuningRecord, listed: list[Candidate]) -> None:
        self._variants = {each.name: each for each in listed}
        self._record = record
        self._tried.clear()
        self._stand_ins.clear()

    def _measure(self, request: Call, budget: float) -> TuningRecord:
        start, call = self._clock(), self._trial_call(request)
        with self._captured(call) as captured:
            return self._search(call, captured, start, budget)

    def _captured(self, call: Call) -> Captured:
        lineup = self.device.lineup
        reached = [lineup.reference, *lineup.functions.values()]
        return Captured(self._reference, [] if self._recipe.measuring.isolate else reached, call)

    def _search(self, call: Call, captured: Captured, start: int, budget: float) -> TuningRecord:
        parts, measuring, sites = keys.parts_of(*call), self._recipe.measuring, {}
        for owner, first in self._pipelines.items():
            # Finding the sites runs a candidate in this process, which isolation must prevent.
            trusted = not measuring.isolate or first.prepare() is self.device.lineup.reference
            if trusted and (options := trials.sites_of(first, call).options):
                sites[owner] = options
        listed = self._listed(sites)
        try:
            record = self._tuner.tune(
                self.text,
                listed,
                self._reference,
                *call,
                backend=self.device.name,
                environment=self.device.environment,
                budget=max(budget - (self._clock() - start) / 1e9, budget / 100),
                reduction_length=None,
                description=keys.text_of(parts),
                measuring=measuring,
                family=keys.family_of(parts),
                sizes=keys.sizes_of(parts),
                audit=captured.audit,
            )
        except TuneError:
            trials.copies_of(call)  # If this is the cause, its message says what to do.
            raise
        if record.source != "declared":
            self._adopt(record, listed)
        return record

    def _serving(self, record: TuningRecord, call: Call, parts: keys.Parts) -> Decision:
        """The best candidate that is right for these exact sizes."""
        if known := self._tried.get(parts):
            return Decision(known, record)
        winner = self._variants[record.selected]
        coverage = self._coverage.setdefault(winner.name, trials.Coverage())
        proven = keys.text_of(parts) == record.description or coverage.vouches_for(parts)
        if proven or self.is_reference(winner):
            return Decision(winner, record)
        ruled_out = {
            each.name for each in record.benchmarks if each.banned or each.status == "wrong"
        }
        names = dict.fromkeys([*record.ranking(), *self._variants])
        ranked = [self._variants[name] for name in names if name not in ruled_out]
        overlapping = keys.has_overlap(parts)  # Generated inputs would not overlap alike.
        trial = call if overlapping else self._trial_call(call)
        reference = Candidate("reference", lambda: self._reference)
        try:
            chosen, refusals = self._first_working(ranked, trial)
        except trials.Uncopyable:
            return Decision(reference) if overlapping else Decision(winner, record)
        except TuneError:  # The reference rejects the call, and can best tell the caller why.
            return Decision(reference, lasting=False)
        coverage.note(parts, served=chosen is winner)
        if len(self._tried) >= _MOST_REMEMBERED:
            self._tried.clear()
        chosen = self._tried[parts] = self._required(chosen, refusals)
        return Decision(chosen, record)

    def _stand_in(self, call: Call, parts: keys.Parts) -> Decision:
        """Serves a call while someone else tunes its key."""
        chosen = self._stand_ins.get(parts)
        if chosen is None:
            ranked = self._untuned()
            chosen = ranked[0]
            if not self.is_reference(chosen):
                chosen = self._required(*self._first_working(ranked, self._trial_call(call)))
            self._stand_ins[parts] = chosen
        return Decision(chosen, lasting=False)

    def is_reference(self, candidate: Candidate) -> bool:
        return candidate.prepare() is self._reference

    def _untuned(self) -> list[Candidate]:
        """The candidates, made so that running one starts no tuning within it."""
        owners = self.device.lineup.owners
        return [
            pipeline.on_references(each) if owners[name] in self._pipelines else each
            for name, each in self.candidates.items()
        ]

    def _first_working(self, ranked: list[Candidate], call: Call) -> tuple[Candidate | None, str]:
        found = self._try(ranked, call, until_one_works=True)
        return found[-1].candidate if found[-1].status == "ok" else None, "".join(map(str, found))

    def _required(self, chosen: Candidate | None, refusals: str) -> Candidate:
        if chosen is None:
            raise TuneError(f"{self._recipe.name}: no candidate can serve this call{refusals}")
        return chosen

    def _compare_all(self, call: Call) -> None:
        trial = self._trial_call(call)
        with self._captured(trial):
            found = self._try(list(self.candidates.values()), trial, until_one_works=False)
        if wrong := "".join(str(each) for each in found if each.status == "wrong"):
            raise TuneError(f"{self._recipe.name}: candidates disagree with the reference{wrong}")

    def _try(
        self, candidates: list[Candidate], call: Call, until_one_works: bool
    ) -> list[trials.Outcome]:
        measuring = self._recipe.measuring
        return trials.outcomes(
            candidates,
            self._reference,
            call,
            measuring,
            self._clock,
            until_one_works=until_one_works,
        )

    def _trial_call(self, call: Call) -> Call:
        if self._recipe.inputs is None:
            return call
        made: Any = self._recipe.inputs(*call.args, **call.kwargs)
        if isinstance(made, Mapping):
            return Call((), dict(made))
        if not isinstance(made, tuple):
            raise TuneError(
                f"{self._recipe.name}: inputs= must return a tuple of positional arguments or a "
                f"dict of keyword arguments, not a {type(made).__name__}"
            )
        return Call(made, call.kwargs)
