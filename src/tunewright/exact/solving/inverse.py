"""The inverse of a matrix modulo a prime, by blocked Gauss-Jordan elimination in place.

An entry gains at most one product of residues for each column, so it is reduced only when it
becomes a factor. Rows are never swapped: the pivots' order is undone at the end.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tunewright.exact.solving.digits import Digits, centred
from tunewright.language.intrinsics import tiles
from tunewright.language.kernel import kernel

_PANEL = 32


class Dependence(NamedTuple):
    """Modulo p, column `len(rows)` depends on those before it, whose pivots are in these rows."""

    rows: list[int]


def invert(matrix: Digits, p: int) -> Digits | Dependence:
    order = len(matrix)
    length = max(order, _PANEL)  # Small matrices share one compilation.
    columns = np.zeros((length, length))
    columns[:order, :order] = matrix.T
    pivots, is_free = np.empty(order, np.int64), np.ones(length)
    panel, factors = np.empty((_PANEL, length)), np.zeros((length, _PANEL))
    multipliers, found = np.empty(length), np.empty(_PANEL, np.int64)
    for start in range(0, order, _PANEL):
        width = min(_PANEL, order - start)
        own = slice(start, start + width)
        panel[:width], panel[width:], found[:] = columns[own], 0, -1
        _eliminate_panel(panel, width, found, is_free, multipliers, float(p))
        rows = pivots[own] = found[:width]
        if rows[-1] < 0:
            return Dependence([*pivots[:start].tolist(), *rows[rows >= 0].tolist()])
        if width < order:
            factors[:, :width] = centred(columns[:, rows], p)
            columns[:, rows] = 0
            _add_product(columns, factors, panel)
        columns[own] = panel[:width]
    inverse = np.empty((order, order), np.float32)
    inverse[:, pivots] = centred(columns[:order], p).T[pivots]
    return inverse


def _reciprocal(x: Any, p: Any) -> Any:
    """Fermat's: x to the power p - 2."""
    result, exponent = np.float64(1), int(p) - 2
    while exponent > 0:
        if exponent & 1:
            result = centred(result * x, p)
        x = centred(x * x, p)
        exponent >>= 1
    return result


@kernel
def _eliminate_panel(
    panel: Any, width: int, pivots: Any, is_free: Any, multipliers: Any, p: float
) -> None:
    """Each column gives way to what the row operations make of its pivot row's unit vector."""
    for k in range(width):
        multipliers[:] = centred(panel[k, :], p)
        row = np.argmax(np.abs(multipliers[:]) * is_free[:])
        if multipliers[row] * is_free[row] == 0:
            return
        pivots[k] = row
        is_free[row] = 0
        scale = _reciprocal(multipliers[row], p)
        multipliers[row] = -1
        multipliers[:] = centred(multipliers[:] * -scale, p)
        for other in range(width):
            factor = centred(panel[other, row], p)
            panel[other, row] = 0
            panel[other, :] += factor * multipliers[:]
        panel[k, :] = multipliers[:]
    for k in range(width):
        panel[k, :] = centred(panel[k, :], p)


@kernel
def _add_product(total: Any, left: Any, right: Any) -> None:
    for i, j in tiles(total.shape):
        total[i, j] += left[i, :] @ right[:, j]
