"""Chooses which point of a space to try next, so that a budget too small for all is well spent.

The cost model's favourites come first, then a few points at random. From there a Gaussian process,
fitted to the order of the times so far, picks the point that could most plausibly be best: every
other time, from the neighbours of the best. It is updated a row at a time and without BLAS, whose
threads would spin through the next sample.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from numbers import Real

import numpy as np

from tunewright.tuning.candidate import Candidate
from tunewright.tuning.checking.values import Array

_FAVOURITES, _AT_RANDOM = 3, 6
_LENGTH = 0.6  # The share of a parameter's range over which times stay alike.
_INFLUENCE = 0.5  # How much of two points' likeness one parameter can take away.
_TREND = 0.3  # The variance of the slope from the cost model's order to the true one.
_NOISE = 0.03
_OPTIMISM = 1.5  # Standard deviations.
_WORST_RANK = 0.7  # Among the slowest, the order does not matter.
_LOCAL_EVERY = 2
_MOST_FITTED, _KEPT_AT_REFIT = 160, 64


class Guide:
    """Gives each candidate once: the first, those without parameters, and then the points.

    Report each one's time with `tell` before taking the next.
    """

    def __init__(self, candidates: Sequence[Candidate], seed: int) -> None:
        self._plain = [c for n, c in enumerate(candidates) if n == 0 or not c.parameters]
        self._points = [each for each in candidates if each.parameters]
        self._numbers = {each.name: number for number, each in enumerate(self._points)}
        self._seed = seed
        self._times: dict[int, float] = {}

    def tell(self, name: str, nanoseconds: float) -> None:
        """The time is infinite for a candidate that is wrong or has failed."""
        if name in self._numbers:
            self._times[self._numbers[name]] = nanoseconds

    def __iter__(self) -> Iterator[Candidate]:
        yield from self._plain
        if not self._points:
            return
        random = np.random.default_rng(self._seed)
        estimates = np.array([p.estimate for p in self._points], float)  # None becomes NaN.
        shuffled = random.permutation(len(self._points))
        favourites = shuffled[np.argsort(estimates[shuffled], kind="stable")][:_FAVOURITES]
        for number in map(int, [*favourites, *shuffled[-_AT_RANDOM:]]):
            if number not in self._times:
                yield self._points[number]
        likeness = _Likeness(self._points, estimates)
        model, ties = _Model(likeness), 1e-4 * random.random(len(self._points))
        while len(self._times) < len(self._points):
            pending = list(self._times)[-1:]
            if not 0 < len(model.fitted) < _MOST_FITTED:
                model = _Model(likeness)
                pending = sorted(self._times, key=self._times.__getitem__)[:_KEPT_AT_REFIT]
            for number in pending:
                model.add(number)
            hope = model.lower_bound([self._times[number] for number in model.fitted]) + ties
            hope[list(self._times)] = np.inf
            if len(self._times) % _LOCAL_EVERY == 0:
                # The best often lies beside a cliff, which a smooth model keeps away from.
                best = min(self._times, key=self._times.__getitem__)
                distances = np.where(np.isinf(hope), np.inf, likeness.steps_from(best))
                hope[distances > distances.min()] = np.inf
            yield self._points[int(hope.argmin())]


class _Likeness:
    """The covariance of two points' times: a product with one factor for each parameter."""

    def __init__(self, points: Sequence[Candidate], estimates: Array) -> None:
        names = dict.fromkeys(name for point in points for name in point.parameters)
        self._axes = [_positions([p.parameters.get(name) for p in points]) for name in names]
        # Points named `f(...)` and `g(...)` belong to different callables.
        self._axes.append(_positions([p.name[: p.name.find("(") + 1] for p in points]))
        self._orders = [np.unique(axis, return_inverse=True)[1] for axis in self._axes]
        known = ~np.isnan(estimates)
        self._trend = np.zeros(len(points), np.float32)
        if known.any():
            self._trend[known] = math.sqrt(12 * _TREND) * (_ranks(estimates[known]) - 0.5)
        self.variance = 1 + self._trend**2

    def steps_from(self, number: int) -> Array:
        """The most steps that any one parameter takes, so diagonal neighbours are one away."""
        steps = [np.abs(order - order[number]) for order in self._orders]
        most: Array = np.max(steps, axis=0)
        return most

    def row(self, number: int) -> Array:
        row = np.ones_like(self._trend)
        for positions in self._axes:
            row *= 1 - _INFLUENCE * (1 - np.exp(-np.abs(positions - positions[number]) / _LENGTH))
        row += self._trend * self._trend[number]
        return row


class _Model:
    def __init__(self, likeness: _Likeness) -> None:
        self._likeness, self._variance = likeness, likeness.variance.copy()
        self.fitted: list[int] = []
        # The inverse of the fitted points' Cholesky factor, and its product with their rows.
        self._inverse = np.zeros((_MOST_FITTED, _MOST_FITTED), np.float32)
        self._whitened = np.empty((_MOST_FITTED, len(self._variance)), np.float32)

    def add(self, number: int) -> None:
        count = len(self.fitted)
        shared = self._whitened[:count, number]
        scale = math.sqrt(max(self._variance[number], 0) + _NOISE)
        row = self._likeness.row(number) - _weighted(shared, self._whitened[:count])
        self._whitened[count] = row / scale
        self._inverse[count] = -_weighted(shared, self._inverse[:count]) / scale
        self._inverse[count, count] = 1 / scale
        self._variance -= self._whitened[count] ** 2
        self.fitted.append(number)

    def lower_bound(self, times: Sequence[float]) -> Array:
        """Only the order of the times counts, so a stall or a failure misleads little."""
        count, scores = len(times), np.minimum(_ranks(np.array(times)), _WORST_RANK)
        scores = ((scores - scores.mean()) / (scores.std() or 1)).astype(np.float32)
        weights = _weighted(scores, self._inverse[:count, :count].T)
        spread = np.sqrt(np.maximum(self._variance, 0))
        bound: Array = _weighted(weights, self._whitened[:count]) - _OPTIMISM * spread
        return bound


def _weighted(weights: Array, rows: Array) -> Array:
    total: Array = np.einsum("i,ij->j", weights, rows)
    return total


def _ranks(values: Array) -> Array:
    """Between zero and one, and the same for equal values."""
    ordered = np.sort(values)
    places = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    ranks: Array = places / (2 * len(values))
    return ranks


def _positions(values: Sequence[object]) -> Array:
    """Numbers lie in order, evenly from zero to one. Other values are far from all but equals."""
    keys = [float(value) if isinstance(value, Real) else repr(value) for value in values]
    numbers = sorted({key for key in keys if isinstance(key, float)})
    places: dict[object, float] = {
        key: place / max(len(numbers) - 1, 1) for place, key in enumerate(numbers)
    }
    return np.array([places.setdefault(key, 4.0 * len(places)) for key in keys], np.float32)
