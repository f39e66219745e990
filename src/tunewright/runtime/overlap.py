"""Whether arrays share elements. Where that is too hard to tell, they are taken to."""

from __future__ import annotations

from typing import Any

import numpy as np

from tunewright.backends.arrays import DeviceArray, address_of, byte_span, outline_at

_EFFORT: Any = 1000
"""Enough for NumPy to tell that interleaved arrays, such as two columns, do not overlap."""
_FAR_FROM_NULL = 1 << 60


def may_overlap(first: Any, second: Any) -> bool:
    if type(first) is not DeviceArray and type(second) is not DeviceArray:
        return np.may_share_memory(first, second, max_work=_EFFORT)
    return spans_meet(first, second) and np.may_share_memory(
        outline_at(first, _FAR_FROM_NULL),
        outline_at(second, _FAR_FROM_NULL + address_of(second) - address_of(first)),
        max_work=_EFFORT,
    )


def spans_meet(first: Any, second: Any) -> bool:
    """The quick test, to which arrays that lie between one another overlap."""
    if type(first) is not DeviceArray and type(second) is not DeviceArray:
        return np.may_share_memory(first, second)
    if type(first) is not type(second) or first.memory is not second.memory:
        return False
    (start, end), (other_start, other_end) = span_of(first), span_of(second)
    return max(start, other_start) < min(end, other_end)


def span_of(array: Any) -> tuple[int, int]:
    low, high = byte_span(array.shape, array.strides, array.dtype.itemsize)
    first = address_of(array)
    return first + low, first + high


def may_overlap_itself(array: Any) -> bool:
    reach = array.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return bool(array.size)
        reach += stride * (extent - 1)
    return False
