"""Estimates a whole plan's time from its kernels' scores, and corrects that by measurement.

There is a factor for each kind of kernel. A measured plan moves each factor by the kind's share of
the plan's time, and no factor leaves its bounds, so one bad measurement can do little harm.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping

from tunewright.backends.protocol import Backend
from tunewright.runtime.measuring.launch_tuning import environment
from tunewright.support import settings
from tunewright.support.store import open_store

_SECTION = "corrections"
_FORMAT = 1
_LARGEST_FACTOR = 4.0
_RATE = 0.3
_SHORTEST_NS = 20_000
"""A shorter call's time is mostly that of calling."""

Scores = Mapping[str, float]
"""For each kind of kernel, the nanoseconds that the back end's model gives a plan."""


def estimate(scores: Scores, factors: Mapping[str, float]) -> float:
    return sum(score * factors.get(kind, 1.0) for kind, score in scores.items())


def corrections(backend: Backend) -> dict[str, float]:
    """None where reruns must be alike: the factors change whenever any function is tuned."""
    return _stored(backend) if settings.current().tune in ("auto", "explore") else {}


def learn(backend: Backend, measured: Iterable[tuple[Scores, float]]) -> None:
    """Two writers at once may lose a lesson. That costs a hint, so no lock is taken."""
    lessons = [(s, ns) for s, ns in measured if ns >= _SHORTEST_NS and sum(s.values()) > 0]
    if not lessons:
        return
    factors = _stored(backend)
    for scores, nanoseconds in lessons:
        expected = estimate(scores, factors)
        error = _bounded(nanoseconds / expected)
        for kind, score in scores.items():
            factor = factors.get(kind, 1.0)
            factors[kind] = _bounded(factor * error ** (_RATE * score * factor / expected))
    document = {"format": _FORMAT, "factors": factors}
    open_store(_SECTION).put(environment(backend), json.dumps(document).encode())


def _stored(backend: Backend) -> dict[str, float]:
    try:
        document = json.loads(open_store(_SECTION).get(environment(backend)) or b"")
        factors = document["factors"] if document["format"] == _FORMAT else {}
        return {kind: _bounded(f) for kind, f in factors.items() if math.isfinite(f)}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}


def _bounded(factor: float) -> float:
    return min(max(factor, 1 / _LARGEST_FACTOR), _LARGEST_FACTOR)
