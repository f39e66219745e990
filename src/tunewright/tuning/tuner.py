"""A named tuner: finds a stored choice, or has one measured, once per key."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tunewright.support import settings
from tunewright.support.errors import TuneError
from tunewright.support.settings_sources import parse_all
from tunewright.tuning import archive
from tunewright.tuning.candidate import Candidate, checksum
from tunewright.tuning.record import TuningRecord

_Slot = tuple[Path | None, str]  # A cache folder and an address in it.

_being_tuned: dict[_Slot, object] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_being_tuned.clear)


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
        """The record for exactly these candidates in this environment. Never measures."""
        slot = self._slot(key, backend, environment)

        def applies(record: TuningRecord) -> bool:
            same = record.checksum == checksum(candidates, environment)
            return same and record.refusal(candidates) is None

        if (record := self._known.get(slot)) and applies(record):
            return record
        if (record := archive.load(slot[1])) and applies(record):
            self._known[slot] = record
            return record
        return None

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
        reduction_length: int = 1,
        description: str = "",
        notes: tuple[str, ...] = (),
        force: bool = False,
    ) -> TuningRecord:
        """Choose a candidate within `budget` seconds. Only copies of the arguments are used.

        While another thread or process tunes the key, the answer comes at once: the default, with
        source "declared". Ctrl-C stores the best so far, and is then raised as usual.
        """
        self._check_names(candidates)
        budget = parse_all({"budget": budget}, self.name)["budget"]

        def stored() -> TuningRecord | None:
            if force:
                return None
            return self.lookup(key, candidates, backend=backend, environment=environment)

        if record := stored():
            return record
        slot, default = self._slot(key, backend, environment), candidates[0].name
        blank = TuningRecord(self.name, key, backend, default, default, "declared")._replace(
            description=description,
            notes=notes,
            environment=environment,
            checksum=checksum(candidates, environment),
        )
        with _claim(slot) as granted:
            if not granted:
                return blank._replace(notes=("another thread or process is tuning this key",))
            if record := stored():  # Someone finished between the look-up and the claim.
                return record

            from tunewright.tuning.search import search
            from tunewright.tuning.workbench import LocalWorkbench

            earlier = None if force else self._known.get(slot) or archive.load(slot[1])
            bench = LocalWorkbench(reference, args, kwargs, reduction_length, self._clock)
            record, interrupted = search(blank, candidates, earlier, bench, budget, self._clock)
            self._known[slot] = record._replace(source="cache")
            archive.save(record)
        if interrupted:
            raise KeyboardInterrupt
        return record

    def clear(self) -> None:
        """Forget what is held in memory. Stored records stay."""
        self._known.clear()

    def _slot(self, key: str, backend: str, environment: str) -> _Slot:
        return settings.current().cache_dir, archive.address(self.name, key, backend, environment)

    def _check_names(self, candidates: Sequence[Candidate]) -> None:
        if not candidates:
            raise TuneError(f"{self.name}: there are no candidates")
        seen: set[str] = set()
        for candidate in candidates:
            if candidate.name in seen:
                raise TuneError(f"{self.name}: two candidates are named {candidate.name!r}")
            seen.add(candidate.name)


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
