"""Keeps tuning records in the store, as JSON. Behind it lies the bundle that the settings name.

Under `cache-only` that bundle stands alone, so that what a cache happens to hold changes nothing.
"""

from __future__ import annotations

import json
from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from tunewright.support import settings
from tunewright.support.store import open_store
from tunewright.tuning.records.record import TuningRecord, address_of

if TYPE_CHECKING:
    from tunewright.tuning.records.named_bundle import NamedBundle

_SECTION = "records"
_FAMILIES = "families"
_FAMILY_FORMAT = 1
_LARGEST_FAMILY = 256


def identity() -> Hashable:
    """Equal for as long as `load` looks in the same places."""
    now = settings.current()
    return now.cache_dir, now.bundle, now.bundle and now.tune == "cache-only"


def named_bundle() -> NamedBundle | None:
    if (path := settings.current().bundle) is None:
        return None
    from tunewright.tuning.records.named_bundle import opened

    return opened(path)


def sole_bundle() -> NamedBundle | None:
    """The named bundle, if nothing else is looked at."""
    return named_bundle() if settings.current().tune == "cache-only" else None


def load(place: str) -> TuningRecord | None:
    record = None if sole_bundle() else load_cached(place)
    if record is None and (bundle := named_bundle()):
        return bundle.changes.get(place) or bundle.records.get(place)
    return record


def load_cached(place: str) -> TuningRecord | None:
    data = open_store(_SECTION).get(place)
    return None if data is None else _decode(data)


def save(record: TuningRecord) -> None:
    if bundle := named_bundle():
        bundle.changes[record.address] = record._replace(source="cache")
    save_cached(record)


def save_cached(record: TuningRecord) -> None:
    open_store(_SECTION).put(record.address, json.dumps(record.to_dict()).encode())
    if record.family:
        # Two writers at once may lose a member. That costs a hint, so no lock is taken.
        home = address_of(record.name, record.family, record.backend, record.environment)
        members = [*{**family_members(home), record.key: record.sizes}.items()][-_LARGEST_FAMILY:]
        index = {"format": _FAMILY_FORMAT, "members": dict(members)}
        open_store(_FAMILIES).put(home, json.dumps(index).encode())


def family_members(place: str) -> dict[str, tuple[int, ...]]:
    """The sizes of each key stored for a family. One small read, whatever the store holds."""
    try:
        index = json.loads(open_store(_FAMILIES).get(place) or b"")
        members = index["members"] if index["format"] == _FAMILY_FORMAT else {}
        return {key: tuple(map(int, sizes)) for key, sizes in members.items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}


def claim(place: str) -> AbstractContextManager[bool]:
    return open_store(_SECTION).claim(place)


def all_records() -> list[TuningRecord]:
    """Those in the cache."""
    records = filter(None, map(_decode, open_store(_SECTION).values()))
    return sorted(records, key=lambda record: (record.name, record.key, record.backend))


def _decode(data: bytes) -> TuningRecord | None:
    try:
        return TuningRecord.from_dict(json.loads(data))._replace(source="cache")
    except ValueError:
        return None
