"""What one dense product of gathered operands takes, in nanoseconds. Only the ratios matter."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.padic.storage import Modulus
from tunewright.exact.padic.wide_product import PRIME_BITS

_TERM = 0.02
"""In one float64 product."""
_CONVERSION, _MOVE, _CALL = 0.25, 0.6, 40_000
_BITS = (11, 12, 22, 23, 63)
_PRODUCTS, _PLANES = (0.28, 1, 1, 1.25, 3.2), (1, 1, 1, 5, 12)
"""For a modulus of so many bits: its time in float64 products, and the planes of an element."""


def box_cost(price: Any, rows: Any, inner: Any, columns: Any) -> Any:
    """For a row of `prices`. Kernels call it too."""
    elements = price[1] * inner * (rows + columns) + price[2] * rows * columns
    return price[0] * rows * inner * columns + elements + price[3]


@lru_cache(maxsize=64)
def prices(modulus: Modulus, gathers: bool = True) -> NDArray[np.float64]:
    """For each valuation that all terms reach: a term, an operand's element, a result's, a call."""
    p, precision = modulus
    bits, floors = math.log2(p), np.arange(precision + 1)
    if modulus.is_wide:
        products = np.ceil(((2 * precision - floors) * bits + 10) / PRIME_BITS)
        calls, conversions, moves = products + 4, 6 * products, modulus.dtype.itemsize / 4
    else:
        left = (precision - floors) * bits
        products, conversions = np.interp(left, _BITS, _PRODUCTS), np.interp(left, _BITS, _PLANES)
        calls, moves = np.full_like(products, 3), 1
    element = _CONVERSION * conversions + _MOVE * moves * gathers
    return np.stack([_TERM * products, element, 1.5 * element, _CALL * calls], axis=1)
