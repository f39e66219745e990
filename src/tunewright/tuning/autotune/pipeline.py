"""Picks together the choices of the autotuned operations that one candidate calls.

A variant is the candidate with a choice pinned at each site. A site is an operation and a key,
labelled in the order of the first calls, so that labels hold across the sizes of a bucket.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from itertools import product
from typing import Any

from tunewright.tuning.candidate import Candidate
from tunewright.tuning.records.record import TuningRecord

Function = Callable[..., Any]
Sites = Mapping[str, Mapping[str, Sequence[str]]]
"""For each function that is a pipeline, the candidates at each of its sites."""

_MOST_VARIANTS = 512


class Scope:
    """One run of a pipeline. Without `choices`, every operation runs its reference."""

    def __init__(self, choices: Mapping[str, str] | None) -> None:
        self.choices = choices
        self.options: dict[str, Sequence[str]] = {}
        self._labels: dict[Hashable, str] = {}

    def label(self, name: str, site: Hashable, options: Sequence[str]) -> str:
        if site not in self._labels:
            label, number = name, 1
            while label in self.options:
                number += 1
                label = f"{name}#{number}"
            self._labels[site], self.options[label] = label, options
        return self._labels[site]


scope: ContextVar[Scope | None] = ContextVar("pipeline", default=None)


def within(inner: Scope | None, run: Function, /, *args: Any, **kwargs: Any) -> Any:
    token = scope.set(inner)
    try:
        return run(*args, **kwargs)
    finally:
        scope.reset(token)


def pinned(run: Function, choices: Mapping[str, str] | None) -> Function:
    return lambda *args, **kwargs: within(Scope(choices), run, *args, **kwargs)


def on_references(base: Candidate) -> Candidate:
    return base._replace(prepare=lambda: pinned(base.prepare(), None))


def variants(
    bases: Iterable[Candidate], owners: Mapping[str, str], sites: Sites
) -> list[Candidate]:
    """The variant with every default comes first, and keeps its candidate's own name."""
    found = []
    for base in bases:
        options = dict(sorted(sites.get(owners[base.name], {}).items()))
        marked = base._replace(details={"sites": sites}) if sites else base
        if not options:
            found.append(marked)
            continue
        for number, chosen in enumerate(_combinations(list(options.values()))):
            found.append(_variant(marked, dict(zip(options, chosen, strict=True)), number == 0))
    return found


def recorded_sites(record: TuningRecord | None) -> Sites:
    """With these, a later process lists the same variants without running anything."""
    sites: Any = record.benchmarks[0].details.get("sites") if record and record.benchmarks else None
    return sites if isinstance(sites, Mapping) else {}


def _variant(base: Candidate, choices: Mapping[str, str], is_default: bool) -> Candidate:
    chosen = ", ".join(f"{label}={name}" for label, name in choices.items())
    return base._replace(
        name=base.name if is_default else f"{base.name}[{chosen}]",
        prepare=lambda: pinned(base.prepare(), choices),
        details={**base.details, "inner": choices},
        parameters={**base.parameters, **choices},
    )


def _combinations(axes: list[Sequence[str]]) -> list[tuple[str, ...]]:
    """All of them, or else every single change from the defaults and a fixed sample of the rest."""
    default = tuple(axis[0] for axis in axes)
    singles = [
        (*default[:at], name, *default[at + 1 :]) for at, axis in enumerate(axes) for name in axis
    ]
    if math.prod(map(len, axes)) <= _MOST_VARIANTS:
        others = list(product(*axes))
    else:
        pick = random.Random(0).choice
        others = [tuple(map(pick, axes)) for _ in range(_MOST_VARIANTS)]
    return list(dict.fromkeys([*singles, *others]))
