"""Bundles: the tuning records of any number of machines, in one JSON file."""

from __future__ import annotations

import json
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tunewright.support.errors import ConfigError
from tunewright.support.files import nests_past, replacing
from tunewright.tuning.candidate import canonical
from tunewright.tuning.records.record import TuningRecord
from tunewright.tuning.records.record_fields import checked_record

KIND, FORMAT = "tunewright records", 1
MOST_BYTES, MOST_DEPTH = 256 * 2**20, 32
_CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)


def read(path: Path) -> list[TuningRecord]:
    """All its records, or a `ConfigError` that names the file and the cause."""
    try:
        with open(path, "rb") as file:
            is_large = os.fstat(file.fileno()).st_size > MOST_BYTES
            data = b"" if is_large else file.read(MOST_BYTES + 1)  # A pipe has no size.
        if is_large or len(data) > MOST_BYTES:
            raise ValueError(f"it is larger than {MOST_BYTES >> 20} MiB")
        return _records(_document(data))
    except OSError as problem:
        raise ConfigError(f"cannot read the bundle {path}: {problem.strerror}") from None
    except ValueError as problem:
        raise ConfigError(f"cannot use the bundle {path}: {problem}") from None


def read_for_adding(path: Path) -> list[TuningRecord]:
    """As `read`, but a file that is absent or has no bytes is a bundle yet to be written."""
    return read(path) if os.path.isfile(path) and os.path.getsize(path) else []


def write(path: Path, records: Iterable[TuningRecord]) -> None:
    """The file is replaced whole or not at all, and only with what `read` accepts."""
    try:
        # As they are read, where a time of 5 is 5.0, so that writing them again changes no line.
        data = _encoded(_records(_document(_encoded(records))))
        if len(data) > MOST_BYTES:
            raise ValueError(f"it would be larger than {MOST_BYTES >> 20} MiB")
        _replace(Path(os.path.realpath(path)), data)
    except OSError as problem:
        raise ConfigError(f"cannot write the bundle {path}: {problem.strerror}") from None
    except ValueError as problem:
        raise ConfigError(f"cannot write the bundle {path}: {problem}") from None


def _encoded(records: Iterable[TuningRecord]) -> bytes:
    entries = [each._replace(source="cache").to_dict() for each in sorted(records, key=_order)]
    # JSON has no NaN or infinity, so they become strings.
    strict = json.loads(json.dumps(entries), parse_constant=str)
    document = {"bundle": KIND, "format": FORMAT, "records": strict}
    return json.dumps(document, indent=1, sort_keys=True).encode() + b"\n"


def _replace(target: Path, data: bytes) -> None:
    mode = target.stat().st_mode if target.exists() else None
    # Renaming would succeed in both cases.
    if mode is not None and not stat.S_ISREG(mode):
        raise ValueError("it is not a regular file")
    if mode is not None and not (mode & stat.S_IWUSR and os.access(target, os.W_OK)):
        raise ValueError("it is read-only")
    with replacing(target) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        if mode is not None:
            os.chmod(file.name, mode)


def merged(records: Iterable[TuningRecord]) -> list[TuningRecord]:
    """One record for each place. Times decide nothing, since even like machines differ in load.

    Of records for the same candidates, the most thorough stays. Otherwise the later one does.
    """
    kept: dict[tuple[str, ...], TuningRecord] = {}
    for record in records:
        rival = kept.get(record.place)
        is_comparable = rival is not None and rival.checksum == record.checksum
        if not (rival and is_comparable and _thoroughness(rival) > _thoroughness(record)):
            kept[record.place] = record
    return list(kept.values())


def _thoroughness(record: TuningRecord) -> tuple[Any, ...]:
    tried = [each for each in record.benchmarks if each.status != "skipped"]
    bans, samples = sum(each.banned for each in tried), sum(each.sample_count for each in tried)
    tie = canonical(record.to_dict())
    return bans, not record.retired, record.complete, len(tried), samples, tie


def _order(record: TuningRecord) -> tuple[str, ...]:
    return record.environment, record.backend, record.name, record.key


def _document(data: bytes) -> Any:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError as problem:
        raise ValueError(f"it is not UTF-8 or UTF-16 text ({problem})") from None
    if not text.strip():
        raise ValueError("it is empty")
    if nests_past(text, MOST_DEPTH):
        raise ValueError(f"it is nested more than {MOST_DEPTH} deep")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as problem:
        if _CONFLICT.search(text):
            raise ValueError("it has the markers of a merge conflict") from None
        cut = "" if text.rstrip().endswith("}") else ", and may be cut short"
        raise ValueError(f"it is not valid JSON{cut}: {problem}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        repeated = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {repeated!r:.60} twice")
    return fields


def _records(document: Any) -> list[TuningRecord]:
    if type(document) is not dict or document.get("bundle") != KIND:
        raise ValueError("it is not a bundle of tuning records; `records export` writes those")
    version = document.get("format")
    if isinstance(version, int | float) and version > FORMAT:
        raise ValueError(f"it has format {version}, which needs a newer Tunewright")
    if version != FORMAT or version is True:
        raise ValueError(f"format must be {FORMAT}, not {version!r:.60}")
    if unknown := sorted(document.keys() - {"bundle", "format", "records"}):
        raise ValueError(f"it has the unknown field {unknown[0]!r:.60}")
    if type(entries := document.get("records")) is not list:
        raise ValueError("it has no list of records")
    return [
        checked_record(entry, f"records[{number}]")._replace(source="cache")
        for number, entry in enumerate(entries)
    ]
