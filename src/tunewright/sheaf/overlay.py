"""Lays arrays of machine numbers over one another, and notes where they clash.

Each goes through one buffer, as rows that are placed at run time. So the kernel sees no patch's
shape, strides or dtype, and a single compilation serves them all.
"""

from __future__ import annotations

import enum
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.language.intrinsics import Const, grid, tiles
from tunewright.language.kernel import kernel
from tunewright.sheaf.regions import Positions, Shape

EMPTY, HELD, CLASHED = 0, 1, 2
UNKNOWN = -1

_BUFFER = 2**15  # In elements. It stays in the cache between the copy and the kernel.
_MOST_ROWS = 2**12
_LEAST_SIZE = 2**12  # Small results share one compilation.


class Agreement(enum.Enum):
    EQUAL = enum.auto()
    CLOSE = enum.auto()
    EQUAL_IF_KNOWN = enum.auto()


class Rule(NamedTuple):
    dtype: np.dtype[Any]
    agreement: Agreement = Agreement.EQUAL
    rtol: float = 0.0
    atol: float = 0.0


class Overlay:
    """`values` has the first that was laid in each place, and `states` what has happened there."""

    def __init__(self, shape: Shape, rule: Rule) -> None:
        size = math.prod(shape)
        room = max(size, _LEAST_SIZE)
        values, states = np.zeros(room, rule.dtype), np.zeros(room, np.uint8)
        lows, highs = np.empty((2, room if rule.agreement is Agreement.CLOSE else 1), rule.dtype)
        self.values, self.states = values[:size].reshape(shape), states[:size].reshape(shape)
        self._buffer, self._starts = np.empty(_BUFFER, rule.dtype), np.empty(_MOST_ROWS, np.int64)
        self._arguments = values, states, lows, highs, rule.rtol, rule.atol, rule.agreement.name

    def lay(self, axes: tuple[range | Positions, ...], array: NDArray[Any]) -> None:
        """Axes that are left out at the end are whole."""
        if not array.size:
            return
        axes = (*axes, *map(range, self.states.shape[len(axes) :]))
        starts, length, step = _as_rows(axes, self.states.strides)
        rows = array.reshape(len(starts), length)
        height = min(_MOST_ROWS, max(1, _BUFFER // length))
        for top in range(0, len(starts), height):
            for left in range(0, length, _BUFFER):
                block = rows[top : top + height, left : left + _BUFFER]
                self._buffer[: block.size].reshape(block.shape)[...] = block
                self._starts[: len(block)] = starts[top : top + height] + left * step
                count, width = block.shape
                _lay_rows(self._buffer, self._starts, count, width, step, *self._arguments)


def _as_rows(axes: tuple[range | Positions, ...], strides: Shape) -> tuple[Positions, int, int]:
    """The offsets at which rows start, and the length and step of the longest rows there can be."""
    starts, length, step = np.zeros(1, np.int64), 1, 1
    is_row_open = True
    for axis, stride in zip(reversed(axes), reversed(strides), strict=True):
        if len(axis) == 1:
            starts += axis[0] * stride
        elif (
            is_row_open
            and isinstance(axis, range)
            and (length == 1 or axis.step * stride == length * step)
        ):
            step = axis.step * stride if length == 1 else step
            length *= len(axis)
            starts += axis.start * stride
        else:
            is_row_open = False
            own = np.arange(axis.start, axis.stop, axis.step) if isinstance(axis, range) else axis
            starts = np.add.outer(own * stride, starts).ravel()
    return starts, length, step


def _same(a: Any, b: Any) -> Any:
    return (a == b) | ((a != a) & (b != b))


def _close(a: Any, b: Any, rtol: Any, atol: Any) -> Any:
    a, b = a.astype(np.float64), b.astype(np.float64)
    distance = np.abs(a - b)
    allowed = atol + rtol * np.maximum(np.abs(a), np.abs(b))
    return _same(a, b) | ((distance <= allowed) & (distance < np.inf))


@kernel
def _lay_rows(
    buffer: Any,
    starts: Any,
    rows: int,
    length: int,
    step: int,
    values: Any,
    states: Any,
    lows: Any,
    highs: Any,
    rtol: float,
    atol: float,
    agreement: Const,
) -> None:
    def meet(new: Any, at: Any) -> None:
        state, held = states[at], values[at]
        is_first = state == EMPTY
        if agreement == "CLOSE":
            # Closeness is not transitive, but what is close to both extremes is close to all.
            low, high = np.where(is_first, new, lows[at]), np.where(is_first, new, highs[at])
            agrees = _close(new, low, rtol, atol) & _close(new, high, rtol, atol)
            lows[at], highs[at] = np.minimum(low, new), np.maximum(high, new)
        elif agreement == "EQUAL_IF_KNOWN":
            held = np.where(held == UNKNOWN, new, held)
            agrees = (held == new) | (new == UNKNOWN)
        else:
            agrees = _same(held, new)
        values[at] = np.where(is_first, new, held)
        states[at] = np.where(is_first, np.uint8(HELD), np.where(agrees, state, np.uint8(CLASHED)))

    for _ in grid(1):  # A buffer is too little work to share.
        for row in range(rows):
            if step == 1:
                for i in tiles(length):
                    meet(buffer[i + row * length], i + starts[row])
            else:
                for i in tiles(length):
                    meet(buffer[i + row * length], i * step + starts[row])
