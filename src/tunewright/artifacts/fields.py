"""Checks the parts of a manifest as they are read."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, TypeVar

from tunewright.support.errors import ArtifactError

T = TypeVar("T")


class Malformed(ArtifactError):
    def __str__(self) -> str:
        return f"its manifest is malformed: {self.args[0]}"


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Malformed(problem)


def typed(value: Any, kind: type[T], what: str) -> T:
    require(type(value) is kind, f"{what} must be of type {kind.__name__}")
    return value  # type: ignore[no-any-return]


def listed(value: Any, what: str, length: int | None = None) -> list[Any]:
    items = typed(value, list, what)
    require(length in (None, len(items)), f"{what} must have {length} items")
    return items


def fields(record: Any, what: str, names: str) -> list[Any]:
    """Those named, in order. There must be no others, since they could change its meaning."""
    odd = typed(record, dict, what).keys() ^ set(names.split())
    require(not odd, f"{what} lacks or should not have: {', '.join(sorted(odd))}")
    return [record[name] for name in names.split()]


def integer(value: Any, what: str, least: int = -(2**63), end: int = 2**63) -> int:
    require(least <= typed(value, int, what) < end, f"{what} is out of range")
    return int(value)


def natural(value: Any, what: str, end: int = 2**63) -> int:
    return integer(value, what, 0, end)


def one_of(value: Any, choices: Container[str], what: str) -> str:
    require(typed(value, str, what) in choices, f"{what} is unknown: {value!r}")
    return str(value)
