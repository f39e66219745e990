"""Checks a record that comes from outside the cache, field by field, against its annotations."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from tunewright.tuning.records.record import FORMAT, Benchmark, TuningRecord

_LARGEST = {int: 2**63, float: sys.float_info.max}
_NAMES = {
    str: "text",
    bool: "true or false",
    int: "a whole number from 0",
    float: "a number from 0",
}
_NOT_FINITE = ("NaN", "Infinity")


def checked_record(data: object, where: str) -> TuningRecord:
    """Raises `ValueError`, which names the field by its path from `where`."""
    record: TuningRecord = _checked(data, TuningRecord, where)
    names = [each.name for each in record.benchmarks]
    if len(set(names)) < len(names):
        raise ValueError(f"{where} has two benchmarks of one name")
    for number, each in enumerate(record.benchmarks):
        if each.status == "ok" and each.sample_count and each.median_ns is None:
            raise ValueError(f"{where}.benchmarks[{number}] has samples but no median_ns")
    return record


def _checked(value: Any, kind: Any, where: str) -> Any:
    origin, options = get_origin(kind), get_args(kind)
    if kind in (TuningRecord, Benchmark):
        return _built(kind, _checked(value, Mapping[str, Any], where), where)
    if origin is UnionType and NoneType in options:
        return None if value is None else _checked(value, options[0], where)
    if origin is tuple:
        _require(type(value) is list, "a list", value, where)
        return tuple(_checked(item, options[0], f"{where}[{n}]") for n, item in enumerate(value))
    if origin is Mapping:
        _require(type(value) is dict, "an object", value, where)
    elif origin is Literal:
        _require(value in options, f"one of {', '.join(options)}", value, where)
    elif where.endswith(".largest_error") and (value in _NOT_FINITE or type(value) is float):
        return float(value)
    elif ".sizes[" in where:  # An autotuned function's whole-number arguments are among them.
        is_whole = type(value) is int or (type(value) is float and value.is_integer())
        _require(is_whole, "a whole number", value, where)
        return int(value)
    elif kind in (int, float):
        is_number = type(value) in (int, float) and 0 <= value <= _LARGEST[kind]
        _require(is_number and (kind is float or value == math.floor(value)), kind, value, where)
        return kind(value)
    else:
        _require(type(value) is kind, kind, value, where)
    return value


def _built(kind: Any, given: dict[str, Any], where: str) -> Any:
    fields = dict(given)
    if kind is TuningRecord:
        version = fields.pop("format", None)
        _require(version == FORMAT and version is not True, str(FORMAT), version, f"{where}.format")
    if unknown := sorted(fields.keys() - set(kind._fields)):
        raise ValueError(f"{where} has the unknown field {unknown[0]!r:.60}")
    if missing := [n for n in kind._fields if n not in fields and n not in kind._field_defaults]:
        raise ValueError(f"{where} lacks the field {missing[0]!r}")
    return kind(**{n: _checked(v, _hints(kind)[n], f"{where}.{n}") for n, v in fields.items()})


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, localns={"JSON": Any})


def _require(holds: bool, wanted: Any, value: object, where: str) -> None:
    if not holds:
        raise ValueError(f"{where} must be {_NAMES.get(wanted, wanted)}, not {value!r:.60}")
