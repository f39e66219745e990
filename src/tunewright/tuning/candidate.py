"""One way to do a job, as the tuner sees it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from tunewright.support.digest import digest

JSON: TypeAlias = "bool | int | float | str | Sequence[JSON] | Mapping[str, JSON] | None"
NO_DETAILS: Mapping[str, JSON] = MappingProxyType({})


class Candidate(NamedTuple):
    """`prepare` does the slow set-up, such as compiling, and gives the callable to be timed.

    A stored result counts only while `fingerprint` and `details` stay the same. `parameters` (its
    place in a space) and `estimate` (a cost, lower is better) only guide the search.
    """

    name: str
    prepare: Callable[[], Callable[..., object]]
    fingerprint: str = ""
    details: Mapping[str, JSON] = NO_DETAILS
    parameters: Mapping[str, JSON] = NO_DETAILS
    estimate: float | None = None


def canonical(value: object) -> str:
    """JSON text that is the same before and after a value has been stored."""
    return json.dumps(value, sort_keys=True, default=dict)


def checksum(candidates: Iterable[Candidate], environment: str) -> str:
    described = {each.name: [each.fingerprint, each.details] for each in candidates}
    return digest(environment, canonical(described))
