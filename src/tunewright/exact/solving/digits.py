"""Integers as balanced digits in base p, small enough that float64 arithmetic on them is exact."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[Any]  # Of dtype int64, or object for Python's integers.
Digits = NDArray[np.float32]

# Half of float64's range of integers. The other half is room for carries.
_SUM_LIMIT = 2**52
# Digits are stored in float32, which halves the memory that a lifting step reads.
LARGEST_BASE = 2**24
_ROUNDING = 2  # By how much `centred` may miss the range from -p/2 to p/2.

_divide_objects: Any = np.frompyfunc(divmod, 2, 2)


def centred(x: Any, p: Any) -> Any:
    """In a kernel: a residue of the whole number `x`, at most `p // 2 + _ROUNDING` in size."""
    return x - p * np.rint(x * (1.0 / p))


def largest_base(order: int, magnitude: int) -> int:
    """The bound on p under which a row of such a matrix, times digits, has an exact sum."""
    count = 1
    while True:
        base = min(LARGEST_BASE, 2 * (math.isqrt(_SUM_LIMIT // (order * count)) - _ROUNDING))
        if (needed := digit_count(magnitude, base)) <= count:
            return base
        count = needed


def sums_are_exact(order: int, magnitude: int, p: int) -> bool:
    terms = order * digit_count(magnitude, p)
    return p > 2 * _ROUNDING and terms * (p // 2 + _ROUNDING) ** 2 <= _SUM_LIMIT


def digit_count(magnitude: int, p: int) -> int:
    """How many balanced digits hold every integer up to this size."""
    count = max(1, int(math.log(2 * magnitude + 1, p)))
    while p**count <= 2 * magnitude:
        count += 1
    return count


def magnitude_of(values: Integers) -> int:
    return max(int(values.max(initial=0)), -int(values.min(initial=0)))


def to_digits(values: Integers, p: int) -> Digits:
    """The digits along a new first axis, lowest first. `p` is odd."""
    digits = np.empty((digit_count(magnitude_of(values), p), *values.shape), np.float32)
    _fill(digits, values, p)
    return digits


def _fill(digits: Digits, values: Integers, p: int) -> None:
    if len(digits) == 1:
        digits[0] = values
    elif values.dtype == object and len(digits) > 2:
        half = len(digits) // 2
        unit = p**half
        high, low = _divide_objects(values + unit // 2, np.array(unit, object))
        _fill(digits[:half], low - unit // 2, p)
        _fill(digits[half:], high, p)
    else:
        values = values.astype(np.int64, copy=False)
        high = values // p
        low = values - high * p  # Right even where the product wraps.
        rounds_up = low > p // 2
        digits[0] = low - p * rounds_up
        _fill(digits[1:], high + rounds_up, p)


def from_digits(digits: list[int], p: int) -> int:
    """Joins neighbours, so that the long multiplications are few."""
    while len(digits) > 1:
        pairs = zip(digits[::2], [*digits[1::2], 0], strict=False)
        digits = [low + high * p for low, high in pairs]
        p = p * p if len(digits) > 1 else p
    return digits[0]
