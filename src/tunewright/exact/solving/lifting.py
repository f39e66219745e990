"""The p-adic digits of the solution of `a @ x == b`.

With `a` and `b` written in base p, this is a long division that starts at the lowest digit. So
entries of any size need no long arithmetic: a digit of `x` costs one product with the inverse
modulo p, and one with each digit of `a`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tunewright.exact.solving.digits import Digits, centred
from tunewright.language.intrinsics import Const, tiles
from tunewright.language.kernel import kernel

# For each launch. Its arrays keep their shapes, so that one compilation serves all of a solve.
_STEPS = 32


class Lifting:
    def __init__(self, a: Digits, inverse: Digits, b: Digits, p: int) -> None:
        count, order, _ = a.shape
        # Side by side and highest first, the other digits meet the latest digits of x in one sum.
        higher = a[:0:-1].transpose(1, 0, 2).reshape(order, -1)
        # One right-hand side is limited by memory, and several by arithmetic.
        dtype = np.float32 if b.shape[2] == 1 else np.float64
        self._matrices = [np.ascontiguousarray(each, dtype) for each in (inverse, a[0], higher)]
        self._p, self._b, self._history = float(p), b, count - 1
        self._residual = b[0].astype(np.float64)
        self._reduced = centred(self._residual, p)
        self._window = np.zeros((self._history + _STEPS, *b.shape[1:]))
        self._incoming = np.empty((_STEPS, *b.shape[1:]), np.float32)
        self._known = np.empty((0, b[0].size), np.float32)

    def digits(self, count: int) -> Digits:
        """The first `count` digits, a row for each. Only those that are new are computed."""
        digits = np.empty((count, self._residual.size), np.float32)
        digits[: len(self._known)] = self._known
        for start in range(len(self._known), count, _STEPS):
            self._advance(start, digits[start : start + _STEPS])
        self._known = digits
        return digits

    def _advance(self, start: int, out: Digits) -> None:
        steps, history, window = len(out), self._history, self._window
        incoming = self._b[start + 1 : start + 1 + steps]
        self._incoming[: len(incoming)] = incoming
        self._incoming[len(incoming) : steps] = 0
        state = self._residual, self._reduced, window.reshape(-1, window.shape[2])
        inverse, lowest, higher = self._matrices
        _lift(inverse, lowest, higher, self._incoming, *state, steps, self._p, history > 0)
        out[:] = window[history : history + steps].reshape(steps, -1)
        window[:history] = window[steps : steps + history]


def _product(left: Any, right: Any) -> Any:
    return left.astype(np.float64) @ right


@kernel
def _lift(
    inverse: Any,
    lowest: Any,
    higher: Any,
    b: Any,
    residual: Any,
    reduced: Any,
    x: Any,
    steps: int,
    p: float,
    has_higher: Const,
) -> None:
    order, history = higher.shape
    for step in range(steps):
        newest = history + step * order
        for i, j in tiles(residual.shape):
            x[i + newest, j] = centred(_product(inverse[i, :], reduced[:, j]), p)
        for i, j in tiles(residual.shape):
            left = residual[i, j] - _product(lowest[i, :], x[newest : newest + order, j])
            left = left / p + b[step, i, j]
            if has_higher:
                oldest = newest + order - history
                left -= _product(higher[i, :], x[oldest : oldest + history, j])
            residual[i, j] = left
            reduced[i, j] = centred(left, p)
