"""Puts rows, inner indices and columns into groups of like valuations, in whatever order they come.

Each axis is clustered by what the one before it has revealed: the least valuation over a group is
free of the chance zeros that single entries have. A poor grouping costs time, never exactness,
since the bounds are true minima over the groups that were chosen.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.padic.routines import Routine
from tunewright.exact.padic.storage import Counts, fresh
from tunewright.language.intrinsics import tiles, zeros

MOST_GROUPS = 32
_SAMPLES = 96
_STRIP = 128
_PADDING = 16
"""Rows whose length is a power of two would all fall into one set of the cache."""

Labels = NDArray[np.int32]
Floats = NDArray[np.float32]


class Grouping(NamedTuple):
    labels: tuple[Labels, Labels, Labels]
    """The group of each row, inner index and column. No group is empty."""
    left: Counts
    right: Counts
    """The least valuation in each block of the two operands."""

    @property
    def sizes(self) -> list[NDArray[np.intp]]:
        return [np.bincount(labels) for labels in self.labels]


class _Traits(NamedTuple):
    """A row for each trait, a column for each index, and how much each trait counts."""

    values: Floats
    weights: Floats


def group(of_a: Counts, of_b: Counts, precision: int) -> Grouping:
    """Takes the valuations of two matrices that are not empty."""
    traits_a, traits_b = _traits_of_rows(of_a), _traits_of_rows(of_b)
    # Valuations that kill even the other operand's lowest entry are all alike.
    enough_a, enough_b = (precision - each.values[0].min() for each in (traits_b, traits_a))
    rows = _clustered((traits_a, enough_a))
    by_rows = _least_of_groups(of_a, rows)
    inner = _clustered((_traits_of_columns(by_rows, rows), enough_a), (traits_b, enough_b))
    by_inner = _least_of_groups(of_b, inner)
    columns = _clustered((_traits_of_columns(by_inner, inner), enough_b))
    left = _least_across(by_rows, inner)
    right = _least_across(by_inner, columns)
    return Grouping((rows, inner, columns), left, right)


def _traits_of_rows(valuations: Counts) -> _Traits:
    """A row's least valuation counts as much as all its samples."""
    sample = _sample(valuations.shape[1])
    values = _table(1 + sample.size, len(valuations))
    _survey(valuations, sample, values)
    weights = np.full(len(values), 1 / sample.size, np.float32)
    weights[0] = 1
    return _Traits(values, weights)


def _traits_of_columns(least: Counts, labels: Labels) -> _Traits:
    return _Traits(least.astype(np.float32), (np.bincount(labels) / labels.size).astype(np.float32))


@lru_cache(maxsize=64)
def _sample(size: int) -> NDArray[np.int64]:
    """One from each stretch, at no fixed step, which a periodic pattern could hide from."""
    edges = np.linspace(0, size, min(size, _SAMPLES) + 1).astype(np.int64)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def _clustered(*parts: tuple[_Traits, float]) -> Labels:
    """Each part comes with the value above which its traits are not told apart."""
    size = parts[0][0].values.shape[1]
    values, done = _table(sum(len(traits.weights) for traits, _ in parts), size), 0
    for traits, most in parts:
        _weigh(traits.values, traits.weights, np.float32(most), values[done:])
        done += len(traits.weights)
    labels = np.zeros(size, np.int32)
    _farthest_first(values, np.full(size, np.inf, np.float32), labels)
    return labels


def _table(rows: int, columns: int) -> Floats:
    return fresh((rows, columns + _PADDING), np.float32)[:, :columns]


def _least_of_groups(valuations: Counts, labels: Labels) -> Counts:
    least = np.full((labels.max() + 1, valuations.shape[1]), np.iinfo(np.int32).max, np.int32)
    _lower_groups(valuations, labels, least)
    return least


def _least_across(valuations: Counts, labels: Labels) -> Counts:
    """For groups of columns."""
    ordered = np.argsort(labels.astype(np.uint8), kind="stable")
    starts = np.searchsorted(labels[ordered], np.arange(labels.max() + 1))
    return np.minimum.reduceat(valuations.take(ordered, axis=1), starts, axis=1)


@Routine
def _survey(valuations: Any, sample: Any, traits: Any) -> None:
    for rows in tiles(valuations.shape[0], size=16):
        for row in range(rows.begin, rows.end):
            traits[0, row] = valuations[row, :].min()
            for n in range(sample.size):
                traits[n + 1, row] = valuations[row, sample[n]]


@Routine
def _weigh(traits: Any, weights: Any, most: Any, weighed: Any) -> None:
    for n in range(weights.size):
        for start in range(0, traits.shape[1], _STRIP):
            for i in tiles(start, min(start + _STRIP, traits.shape[1]), size=_STRIP):
                weighed[n, i] = np.minimum(traits[n, i], most) * weights[n]


@Routine
def _farthest_first(traits: Any, distances: Any, labels: Any) -> None:
    """Gonzalez's clustering: the index that is farthest from all centres becomes the next."""
    centre = np.int64(0)
    for label in range(MOST_GROUPS):
        for start in range(0, labels.size, _STRIP):
            for i in tiles(start, min(start + _STRIP, labels.size), size=_STRIP):
                distance = zeros(i, np.float32)
                for n in range(traits.shape[0]):
                    distance += np.abs(traits[n, i] - traits[n, centre])
                labels[i] = np.where(distance < distances[i], np.int32(label), labels[i])
                distances[i] = np.minimum(distance, distances[i])
        centre = np.argmax(distances[:])
        if distances[centre] == 0:
            return


@Routine
def _lower_groups(valuations: Any, labels: Any, least: Any) -> None:
    for j in tiles(valuations.shape[1], size=512):
        for row in range(labels.size):
            least[labels[row], j] = np.minimum(least[labels[row], j], valuations[row, j])
