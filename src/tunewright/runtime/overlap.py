"""Whether arrays share elements. Where that is too hard to tell, they are taken to."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_EFFORT: Any = 1000
"""Enough for NumPy to tell that interleaved arrays, such as two columns, do not overlap."""


def may_overlap(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return np.may_share_memory(first, second, max_work=_EFFORT)


def may_overlap_itself(array: NDArray[Any]) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return array.size > 0
        reach += stride * (extent - 1)
    return False
