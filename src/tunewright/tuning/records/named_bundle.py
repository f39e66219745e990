"""The bundle that the settings name. It is read once, and never written."""

from __future__ import annotations

import warnings
from functools import cache
from pathlib import Path

from tunewright.tuning.records import bundle
from tunewright.tuning.records.record import TuningRecord
from tunewright.tuning.records.surroundings import difference


class NamedBundle:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.records = {each.address: each for each in bundle.merged(bundle.read(path))}
        self.changes: dict[str, TuningRecord] = {}
        """What this process has banned or measured since, which the cache may not keep."""
        self._environments: dict[tuple[str, str], set[str]] = {}
        for each in self.records.values():
            self._environments.setdefault((each.name, each.backend), set()).add(each.environment)
        self._told: set[str] = set()

    def note_miss(self, name: str, backend: str, environment: str) -> None:
        """Warns if all that the bundle has for this tuner was measured elsewhere."""
        others = self._environments.get((name, backend), set())
        if others and environment not in others:
            facts = set(environment.split("; "))
            nearest = max(sorted(others), key=lambda each: len(facts & {*each.split("; ")}))
            reason = difference(nearest.split("; "), environment.split("; "))
            self._warn(f"has no records for this machine and these settings (nearest: {reason})")

    def note_unfit(self, record: TuningRecord, reason: str) -> None:
        self._warn(f"has a record of {record.description or record.name} that is unfit: {reason}")

    def _warn(self, problem: str) -> None:
        if problem not in self._told:
            self._told.add(problem)
            message = f"The bundle {self._path} {problem}. Untuned defaults run instead."
            warnings.warn(message, RuntimeWarning, stacklevel=2)


opened = cache(NamedBundle)
