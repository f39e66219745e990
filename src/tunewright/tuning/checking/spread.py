"""The range over which each element of an output moves when only rounding changes.

A threshold, a cast or an argmin turns a last bit into a whole step, so no tolerance suits it.
Two values of such an element are equally right if runs that differ in rounding span them both.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tunewright.tuning.checking.compare import epsilon, tolerance
from tunewright.tuning.checking.values import Array, blocks


class Jitter:
    """Relative errors of the size that regrouping a sum of `reduction_length` terms can cause.

    Probes come in pairs with opposite signs, so that a step is met from both sides. In the first
    pair all elements move together, as a long sum needs; in the others each goes its own way.
    """

    def __init__(self, probe: int, reduction_length: int) -> None:
        pair, opposite = divmod(probe, 2)
        self._random = np.random.default_rng(pair) if pair else None
        self.sums_precisely = pair % 2 == 1
        """A reference may add its terms one by one, with more error than any regrouping has."""
        self._sign = -1 if opposite else 1
        self._length = reduction_length

    def __call__(self, values: Array) -> Array:
        if not epsilon(values.dtype):
            return values
        step = self._sign * tolerance(values.dtype, self._length) / 4
        moved = np.empty_like(values)
        for at in blocks(values.shape):
            part = values[at]
            signs = self._random.integers(2, size=part.shape) * 2 - 1 if self._random else 1
            moved[at] = part * (1 + step * signs)
        return moved


def is_ordered(leaf: object) -> bool:
    if isinstance(leaf, np.ndarray | np.generic | int | float):
        return np.asarray(leaf).dtype.kind in "biuf"
    return False


class Spread:
    def __init__(self, first: Any) -> None:
        self._low, self._high = np.array(first), np.array(first)
        self._has_nan = np.isnan(self._low)

    def fits(self, leaf: Any) -> bool:
        if not is_ordered(leaf):
            return False
        values = np.asarray(leaf)
        return (values.shape, values.dtype) == (self._low.shape, self._low.dtype)

    def include(self, leaf: Any) -> None:
        if self.fits(leaf):
            np.fmin(self._low, leaf, out=self._low)
            np.fmax(self._high, leaf, out=self._high)
            self._has_nan |= np.isnan(leaf)

    def nearest(self, got: Any, expected: Any) -> Array:
        """`expected`, with each element that lies in its range moved within it towards `got`."""
        nearest = np.array(expected)
        for at in blocks(nearest.shape):
            low, high, has_nan = self._low[at], self._high[at], np.asarray(self._has_nan)[at]
            ours, theirs = np.asarray(got)[at], nearest[at]
            moved = np.fmin(np.fmax(ours, low), high)
            moved = np.where((low <= theirs) & (theirs <= high), moved, theirs)
            # A number in one run and NaN in another: at a domain's edge, nothing bounds it.
            nearest[at] = np.where(has_nan & ~np.isnan(low), ours, moved)
        return nearest
