"""A named tuner: finds a stored choice, or has one measured, once per key."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tunewright.support import settings
from tunewright.support.errors import TuneError
from tunewright.support.forks import after_fork
from tunewright.support.settings_sources import parse_all
from tunewright.tuning.candidate import Candidate, checksum
from tunewright.tuning.records import archive
from tunewright.tuning.records.record import Benchmark, TuningRecord, address_of

if TYPE_CHECKING:
    from tunewright.tuning.options import Measuring

_Slot = tuple[Hashable, str]  # An archive and an address in it.

_being_tuned: dict[_Slot, object] = {}
after_fork(_being_tuned.clear)

_requested: ContextVar[float | None] = ContextVar("requested budget", default=None)


@contextmanager
def requested(budget: float | None) -> Iterator[None]:
    """Marks tuning that the user asked for, with its whole budget, of which a key may get part."""
    token = _requested.set(budget)
    try:
        yield
    finally:
        _requested.reset(token)


def is_due(record: TuningRecord) -> bool:
    """Whether tuning has more to do for a key that has this record."""
    return record.retired or (not record.complete and (_requested.get() or 0.0) > record.budget)


def whole_budget() -> float:
    """The seconds of the tuning that is under way, of which a key may get part."""
    return _requested.get() or settings.current().budget


class Lookup(NamedTuple):
    """Only "hit" and "unchecked" have a record, and only that of a hit may be applied."""

    state: Literal["hit", "miss", "unchecked", "pending"]
    record: TuningRecord | None = None


class Tuner:
    """The first candidate is the default. `clock` gives nanoseconds."""

    def __init__(self, name: str, *, clock: Callable[[], int] = time.perf_counter_ns) -> None:
        self.name = name
        self._clock = clock
        # Spares a read, and keeps choices where the cache folder cannot be written.
        self._known: dict[_Slot, TuningRecord] = {}

    def lookup(
        self, key: str, candidates: Sequence[Candidate], *, backend: str, environment: str
    ) -> TuningRecord | None:
        """The record for exactly these candidates in this environment. Never measures.

        A retired record counts only under `cache-only`, where nothing would replace it.
        """
        slot = self._slot(key, backend, environment)

        def applies(record: TuningRecord) -> bool:
            if record.retired and settings.current().tune != "cache-only":
                return False
            same = record.checksum == checksum(candidates, environment)
            return same and record.refusal(candidates) is None

        if (record := self._known.get(slot)) and applies(record):
            return record
        if (record := archive.load(slot[1])) and applies(record):
            self._known[slot] = record
            return record
        if bundle := archive.sole_bundle():
            bundle.note_miss(self.name, backend, environment)
            if record:
                bundle.note_unfit(
                    record, record.refusal(candidates) or "the candidates have changed"
                )
        return None

    def find(
        self, key: str, candidates: Sequence[Candidate] | None, *, backend: str, environment: str
    ) -> Lookup:
        """How a key stands. Without candidates to compare it with, a record is "unchecked"."""
        slot = self._slot(key, backend, environment)
        if candidates is None:
            if record := self._latest(slot):
                return Lookup("unchecked", record)
        elif record := self.lookup(key, candidates, backend=backend, environment=environment):
            return Lookup("hit", record)
        if slot in _being_tuned:
            return Lookup("pending")
        with archive.claim(slot[1]) as free:
            return Lookup("miss" if free else "pending")

    def latest(self, key: str, *, backend: str, environment: str) -> TuningRecord | None:
        """Whatever is kept for the key. The caller must judge whether it applies."""
        return self._latest(self._slot(key, backend, environment))

    def keep(self, record: TuningRecord) -> None:
        slot = self._slot(record.key, record.backend, record.environment)
        self._known[slot] = record._replace(source="cache")
        archive.save(record)

    def nearest(
        self, family: str, sizes: Sequence[int], *, backend: str, environment: str
    ) -> TuningRecord | None:
        """The family's record whose sizes differ by the least factor. It is a hint, unchecked."""
        members = archive.family_members(address_of(self.name, family, backend, environment))
        for known in list(self._known.values()):
            if family and known.family == family:
                members[known.key] = known.sizes

        def distance(key: str) -> float:
            pairs = zip(members[key], sizes, strict=True)
            return sum(abs(math.log(abs(a) + 1) - math.log(abs(b) + 1)) for a, b in pairs)

        for key in sorted(
            (key for key in members if len(members[key]) == len(sizes)), key=distance
        ):
            record = self._latest(self._slot(key, backend, environment))
            if record and record.winner:
                return record
        return None

    def ban(self, record: TuningRecord, reason: str) -> TuningRecord:
        """Rule out the record's winner until its code changes. Gives the record that results.

        The next best takes over. With none, the key is a miss, and the source is "declared".
        """
        return self._amend(record, lambda latest: latest.banning(record.selected, reason))

    def retire(self, record: TuningRecord) -> None:
        """Have the key measured afresh by the next `tune`. Bans stay."""
        self._amend(record, lambda latest: latest._replace(retired=True))

    def tune(
        self,
        key: str,
        candidates: Sequence[Candidate],
        reference: Callable[..., object],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any] | None = None,
        *,
        backend: str,
        environment: str,
        budget: float,
        reduction_length: int | None = 1,
        description: str = "",
        notes: tuple[str, ...] = (),
        force: bool = False,
        measuring: Measuring | None = None,
        start_with: Sequence[str] = (),
        family: str = "",
        sizes: Sequence[int] = (),
        audit: Callable[[Candidate | None], None] | None = None,
    ) -> TuningRecord:
        """Choose a candidate within `budget` seconds. Only copies of the arguments are used.

        While another thread or process tunes the key, the answer comes at once: the default, with
        source "declared". Ctrl-C stores the best so far, and is then raised as usual.

        After the default come those named in `start_with`, and the winner nearest in `sizes`
        within the `family`. `force` sets aside the stored record, with its bans. `audit` follows
        the first runs of the reference (None) and of each candidate, and may raise to end it all.
        """
        self._check_names(candidates)
        budget = parse_all({"budget": budget}, self.name)["budget"]

        def stored() -> TuningRecord | None:
            if force:
                return None
            record = self.lookup(key, candidates, backend=backend, environment=environment)
            return None if record and is_due(record) else record

        if record := stored():
            return record
        slot, default = self._slot(key, backend, environment), candidates[0].name
        blank = TuningRecord(self.name, key, backend, default, default, "declared")._replace(
            description=description,
            notes=notes,
            environment=environment,
            checksum=checksum(candidates, environment),
            family=family,
            sizes=tuple(map(int, sizes)),
            budget=whole_budget(),
        )
        with _claim(slot) as granted:
            if not granted:
                return blank._replace(notes=("another thread or process is tuning this key",))
            if record := stored():  # Someone finished between the look-up and the claim.
                return record

            from tunewright.tuning.options import DEFAULT_MEASURING
            from tunewright.tuning.search import search
            from tunewright.tuning.timing.workbench import make_workbench

            measuring = measuring or DEFAULT_MEASURING
            earlier = None if force else self._latest(slot)
            bans = _standing_bans(earlier, candidates)
            if earlier and earlier.retired:
                earlier = None
            if earlier and is_due(earlier):
                closed = tuple(each for each in earlier.benchmarks if not each.is_open)
                earlier = earlier._replace(benchmarks=closed)
            if family and (
                near := self.nearest(family, sizes, backend=backend, environment=environment)
            ):
                start_with = [*start_with, near.selected]
            entrants = _in_order([c for c in candidates if c.name not in bans], start_with)
            bench = make_workbench(
                reference, args, kwargs, reduction_length, self._clock, measuring
            )
            with requested(None):  # Nobody asked for the tuning of what candidates call.
                record, interrupted = search(
                    blank, entrants, earlier, bench, budget, self._clock, measuring, audit
                )
            outcomes = {each.name: each for each in record.benchmarks} | bans
            listed = (outcomes[each.name] for each in candidates if each.name in outcomes)
            record = record._replace(benchmarks=tuple(listed))
            self.keep(record)
        if interrupted:
            raise KeyboardInterrupt
        return record

    def clear(self) -> None:
        """Forget what is held in memory. Stored records stay."""
        self._known.clear()

    def _latest(self, slot: _Slot) -> TuningRecord | None:
        return archive.load(slot[1]) or self._known.get(slot)

    def _amend(
        self, record: TuningRecord, change: Callable[[TuningRecord], TuningRecord]
    ) -> TuningRecord:
        slot = self._slot(record.key, record.backend, record.environment)
        latest = self._latest(slot)  # It may hold bans that the caller has not seen.
        amended = change(latest if latest and latest.checksum == record.checksum else record)
        if amended.benchmarks:  # A stand-in for a pending key must not replace the real record.
            self._known[slot] = amended
            archive.save(amended)
        return amended

    def _slot(self, key: str, backend: str, environment: str) -> _Slot:
        return archive.identity(), address_of(self.name, key, backend, environment)

    def _check_names(self, candidates: Sequence[Candidate]) -> None:
        if not candidates:
            raise TuneError(f"{self.name}: there are no candidates")
        seen: set[str] = set()
        for candidate in candidates:
            if candidate.name in seen:
                raise TuneError(f"{self.name}: two candidates are named {candidate.name!r}")
            seen.add(candidate.name)


def _standing_bans(
    earlier: TuningRecord | None, candidates: Sequence[Candidate]
) -> dict[str, Benchmark]:
    """Bans on unchanged candidates. If no other could win, the inputs were at fault: all lapse."""
    today = {each.name: each for each in candidates}
    unchanged = [
        old
        for old in (earlier.benchmarks if earlier else ())
        if old.name in today and old.difference_from(today[old.name]) is None
    ]
    if sum(old.status not in ("ok", "skipped") for old in unchanged) == len(today):
        return {}
    return {old.name: old for old in unchanged if old.banned}


def _in_order(candidates: list[Candidate], start_with: Sequence[str]) -> list[Candidate]:
    places = {name: place for place, name in enumerate(dict.fromkeys(start_with))}
    rest = sorted(candidates[1:], key=lambda each: places.get(each.name, len(places)))
    # Among the points of a space, the search goes by estimates and not by order.
    return [
        candidates[0],
        *(c._replace(estimate=-math.inf) if c.name in places else c for c in rest),
    ]


@contextmanager
def _claim(slot: _Slot) -> Iterator[bool]:
    mine = object()
    if _being_tuned.setdefault(slot, mine) is not mine:
        yield False
        return
    try:
        with archive.claim(slot[1]) as granted:
            yield granted
    finally:
        _being_tuned.pop(slot, None)
