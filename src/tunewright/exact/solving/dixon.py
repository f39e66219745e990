"""`exact.solve`: picks a prime, lifts until the answer is certain, or shows that there is none."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.integers import as_integers, is_prime
from tunewright.exact.solving.digits import (
    Digits,
    Integers,
    largest_base,
    magnitude_of,
    sums_are_exact,
    to_digits,
)
from tunewright.exact.solving.inverse import Dependence, invert
from tunewright.exact.solving.lifting import Lifting
from tunewright.exact.solving.lowest_terms import fractions
from tunewright.exact.solving.recovery import Sizes, Solution, recover
from tunewright.support.errors import InternalError

_FEWEST_DIGITS = 4
_ONE_ATTEMPT = 64
"""Up to so many digits, the attempts that fail would cost as much as the last."""


def solve(a: Any, b: Any) -> NDArray[np.object_]:
    """The `x` with `a @ x == b`, as an array of `Fraction`s in the shape of `b`.

    `a` is a square matrix of integers of any size. `b` is a vector, or has a column for each
    right-hand side. A singular `a` raises `np.linalg.LinAlgError`.
    """
    a, b = _read(a, "a"), _read(b, "b")
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise np.linalg.LinAlgError(f"a must be one square matrix, but its shape is {a.shape}")
    if b.ndim not in (1, 2) or len(b) != len(a):
        raise ValueError(f"b must have the shape ({len(a)},) or ({len(a)}, k), not {b.shape}")
    x = np.empty(b.size, object)
    if len(a):
        x[:] = fractions(*_solve(a, b[:, None] if b.ndim == 1 else b))
    return x.reshape(b.shape)


def _read(values: Any, name: str) -> Integers:
    array = as_integers(values, name)
    fits = array.dtype not in (object, np.uint64) or magnitude_of(array) < 2**63
    return array.astype(np.int64 if fits else object, copy=False)


def primes_for(a: Integers) -> Iterator[int]:
    """Largest first, since those give the most bits for each step."""
    order, magnitude = len(a), magnitude_of(a)
    for p in range((largest_base(order, magnitude) - 1) | 1, 3, -2):
        if is_prime(p) and sums_are_exact(order, magnitude, p):
            yield p


def _solve(a: Integers, b: Integers) -> Solution:
    for p in primes_for(a):
        digits = to_digits(a, p)
        inverse = invert(digits[0], p)
        if not isinstance(inverse, Dependence):
            return _lift(a, digits, inverse, b, p)
        if _holds_exactly(inverse, a):
            column = len(inverse.rows)
            reason = "is a combination of those before it" if column else "is zero"
            raise np.linalg.LinAlgError(f"Singular matrix: column {column} {reason}")
    raise OverflowError("every prime that is small enough to lift with divides a minor of a")


def _lift(a: Integers, digits: Digits, inverse: Digits, b: Integers, p: int) -> Solution:
    if not b.size:
        return Solution([], 1)
    sizes = Sizes.of(a, b)
    lifting = Lifting(digits, inverse, to_digits(b, p), p)
    # A short solution is found early. The attempts that fail cost less than the last.
    counts = [sizes.enough_digits(p)]
    while counts[0] > _ONE_ATTEMPT and counts[-1] >= 2 * max(_FEWEST_DIGITS, len(digits)):
        counts.append(counts[-1] // 2)
    for count in reversed(counts):
        if solution := recover(lifting.digits(count), p, sizes):
            return solution
    raise InternalError("lifting reached Hadamard's bound without a solution")


def _holds_exactly(dependence: Dependence, a: Integers) -> bool:
    """Whether the column depends on the earlier ones over the rationals too.

    If not, the prime was unlucky. The pivots' rows decide the only coefficients that could do.
    """
    rows, column = dependence.rows, len(dependence.rows)
    if not rows:
        return not a[:, 0].any()
    numerators, denominator = _solve(a[rows, :column], a[rows, column : column + 1])
    vector = np.array([*numerators, -denominator], object)
    return not any(row.astype(object) @ vector for row in np.delete(a[:, : column + 1], rows, 0))
