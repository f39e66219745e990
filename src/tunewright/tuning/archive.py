"""Keeps tuning records in the store, as JSON."""

from __future__ import annotations

import json
from contextlib import AbstractContextManager

from tunewright.support.digest import digest
from tunewright.support.store import open_store
from tunewright.tuning.record import TuningRecord

_SECTION = "records"


def address(name: str, key: str, backend: str, environment: str) -> str:
    """Where a record is kept. Machines that share a home folder each keep their own."""
    return digest(name, key, backend, environment)


def load(place: str) -> TuningRecord | None:
    data = open_store(_SECTION).get(place)
    return None if data is None else _decode(data)


def save(record: TuningRecord) -> None:
    place = address(record.name, record.key, record.backend, record.environment)
    open_store(_SECTION).put(place, json.dumps(record.to_dict()).encode())


def claim(place: str) -> AbstractContextManager[bool]:
    return open_store(_SECTION).claim(place)


def all_records() -> list[TuningRecord]:
    records = filter(None, map(_decode, open_store(_SECTION).values()))
    return sorted(records, key=lambda record: (record.name, record.key, record.backend))


def _decode(data: bytes) -> TuningRecord | None:
    try:
        return TuningRecord.from_dict(json.loads(data))._replace(source="cache")
    except ValueError:
        return None
