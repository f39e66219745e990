"""Covers the blocks that must be computed with a few disjoint boxes, each one dense product.

For one inner index, with rows and columns in order of valuation, the terms that count form a
staircase. So the inner groups are cut into runs, and each run's staircase into steps. More boxes
hold fewer needless terms, but each gathers its operands and adds to the result. Both cuts are the
cheapest, by dynamic programming.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.padic.routines import Routine
from tunewright.exact.padic.skip.costs import box_cost, prices
from tunewright.exact.padic.skip.grouping import MOST_GROUPS, Grouping
from tunewright.exact.padic.storage import Modulus

Mask = NDArray[np.bool_]

# The rows of the table for a staircase, which has a column for each step.
_LEVEL, _WIDTH, _HEIGHT, _COST, _START = range(5)


class Box(NamedTuple):
    rows: Mask
    inner: Mask
    columns: Mask
    """For each group, whether it is in the box."""
    floors: tuple[int, int]
    """Valuations that all its entries of each operand reach."""


def cover(grouping: Grouping, modulus: Modulus) -> tuple[list[Box], float]:
    """The boxes, and their estimated nanoseconds."""
    left, right, precision = grouping.left.T, grouping.right, modulus.precision
    least = left.min(axis=1, initial=precision), right.min(axis=1, initial=precision)
    groups = np.flatnonzero(least[0] + least[1] < precision)
    if not groups.size:
        return [], 0.0
    rows, inner, columns = (each.astype(np.float64) for each in grouping.sizes)
    # Beyond what kills the whole of the other operand's row, valuations make no difference.
    left = np.minimum(left, precision - least[1][:, None])
    right = np.minimum(right, precision - least[0][:, None])
    bounds = np.ascontiguousarray(np.concatenate([left, right], axis=1), np.float64)
    sizes = np.concatenate([rows, columns])
    _put_in_line(bounds, sizes, groups)

    runs, steps = np.zeros((2, groups.size + 1)), np.zeros((5, MOST_GROUPS + 1))
    found = np.zeros((groups.size * MOST_GROUPS + 1, 4), np.int64)
    given = bounds[groups], sizes, inner[groups], np.int64(rows.size), prices(modulus)
    _cut(*given, np.empty_like(sizes), runs, steps, found)
    boxes = []
    for start, end, lowest, highest in found[: np.count_nonzero(found[:, 1])].tolist():
        run = np.zeros(inner.size, bool)
        run[groups[start:end]] = True
        of_rows, of_columns = left[run].min(axis=0), right[run].min(axis=0)
        in_rows = (lowest <= of_rows) & (of_rows <= highest)
        floors = lowest, int(of_columns.min())
        boxes.append(Box(in_rows, run, of_columns < precision - lowest, floors))
    return boxes, float(runs[0, -1])


@Routine
def _put_in_line(bounds: Any, sizes: Any, groups: Any) -> None:
    """Starts with the group of lowest valuations, and goes on to the likest of the rest."""
    for place in range(groups.size):
        chosen, least = np.int64(place), np.inf
        for other in range(place, groups.size):
            previous = bounds[groups[max(place - 1, 0)], :] * min(place, 1)
            distance = (np.abs(bounds[groups[other], :] - previous) * sizes[:]).sum()
            if distance < least:
                chosen, least = np.int64(other), distance
        displaced = groups[place]
        groups[place] = groups[chosen]
        groups[chosen] = displaced


def _climb(least: Any, sizes: Any, depth: Any, split: Any, prices: Any, steps: Any) -> Any:
    """Fills in the table for a run with these least valuations, and gives its number of steps."""
    precision, count = prices.shape[0] - 1, np.int64(0)
    level, floor = least[:split].min(), least[split:].min()
    while level + floor < precision:
        steps[_LEVEL, count] = level
        steps[_WIDTH, count] = np.where(least[split:] < precision - level, sizes[split:], 0).sum()
        count += 1
        steps[_HEIGHT, count] = np.where(least[:split] <= level, sizes[:split], 0).sum()
        steps[_COST, count] = np.inf
        for start in range(count):
            height = steps[_HEIGHT, count] - steps[_HEIGHT, start]
            price = prices[int(steps[_LEVEL, start] + floor)]
            cost = steps[_COST, start] + box_cost(price, height, depth, steps[_WIDTH, start])
            if cost < steps[_COST, count]:
                steps[_COST, count], steps[_START, count] = cost, start
        level = np.where(least[:split] > level, least[:split], precision).min()
    return count


@Routine
def _cut(
    bounds: Any,
    sizes: Any,
    depths: Any,
    split: Any,
    prices: Any,
    least: Any,
    runs: Any,
    steps: Any,
    found: Any,
) -> None:
    """`runs` gets the cost of the first so many groups, and where the last run of them starts.

    A row of `found` is a box: the ends of its run, and its lowest and highest level.
    """
    for end in range(1, depths.size + 1):
        runs[0, end], depth = np.inf, 0.0
        least[:] = np.inf
        for start in range(end - 1, -1, -1):
            least[:] = np.minimum(least[:], bounds[start, :])
            depth += depths[start]
            count = _climb(least, sizes, depth, split, prices, steps)
            if runs[0, start] + steps[_COST, count] < runs[0, end]:
                runs[0, end], runs[1, end] = runs[0, start] + steps[_COST, count], start
    boxes, last = np.int64(0), np.int64(depths.size)
    while last > 0:
        first = np.int64(runs[1, last])
        least[:] = np.inf
        for n in range(first, last):
            least[:] = np.minimum(least[:], bounds[n, :])
        top = _climb(least, sizes, depths[first:last].sum(), split, prices, steps)
        while top > 0:
            bottom = np.int64(steps[_START, top])
            found[boxes, 0], found[boxes, 1] = first, last
            found[boxes, 2], found[boxes, 3] = steps[_LEVEL, bottom], steps[_LEVEL, top - 1]
            boxes, top = boxes + 1, bottom
        last = first
