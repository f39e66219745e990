"""Judges a run whose rounding errors grow, as they do over a long iteration.

No tolerance suits such a result, and no range for each element either: the elements are too many
for a few runs to span them all. So an output is judged as a whole. It may lie about as far from
the reference's as the reference's own does when only its rounding changes.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from tunewright.tuning.checking.spread import Jitter
from tunewright.tuning.checking.validate import Expectation
from tunewright.tuning.checking.values import Array, blocks

_ALLOWANCES = {2: 4.0, 3: 4.0, 4: 4.0, 5: 4.0, 0: 0.25, 1: 0.25}
"""For each probe, the multiple of its distance to allow. In the last two all errors add up."""


class AmplifiedExpectation(Expectation):
    @cached_property
    def _unused_probes(self) -> list[int]:
        return list(_ALLOWANCES)

    @cached_property
    def _allowed(self) -> dict[str, Array]:
        return {}

    @cached_property
    def _most_slack(self) -> float:
        return -math.inf  # The probes here tell all that nudging the arguments would.

    def _within_spread(self, got: Any, expected: Any, path: str, slack: float) -> bool:
        distance = _distance(got, expected)
        if distance is None or not self._can_jitter:
            return False
        while not (path in self._allowed and (distance <= self._allowed[path]).all()):
            if not self._unused_probes:
                return super()._within_spread(got, expected, path, slack)
            self._widen(self._unused_probes.pop(0))
        self.allowed_amplification = True
        return True

    def _widen(self, probe: int) -> None:
        found = self._probe(Jitter(probe, self._length))
        for path, expected in (self._result | self._arguments).items():
            if (moved := _distance(found.get(path), expected)) is not None:
                allowed = _ALLOWANCES[probe] * moved
                self._allowed[path] = np.maximum(self._allowed.get(path, 0.0), allowed)


def _distance(got: Any, expected: Any) -> Array | None:
    """The largest error, their sum, and the count of the infinities and NaNs that differ."""
    if not all(isinstance(x, np.ndarray | np.generic | int | float) for x in (got, expected)):
        return None
    got, expected = np.asarray(got), np.asarray(expected)
    if (got.shape, got.dtype) != (expected.shape, expected.dtype) or got.dtype.kind not in "biufcV":
        return None
    wide = np.complex128 if got.dtype.kind == "c" else np.float64
    largest = total = special = 0.0
    for at in blocks(expected.shape):
        ours, theirs = got[at].astype(wide).ravel(), expected[at].astype(wide).ravel()
        same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        errors = np.abs(ours[~same] - theirs[~same])
        finite = errors[np.isfinite(errors)]
        largest, total = max(largest, finite.max(initial=0.0)), total + finite.sum()
        special += errors.size - finite.size
    return np.array([largest, total, special])
