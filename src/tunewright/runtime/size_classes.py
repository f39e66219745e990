"""What is compiled in of extents and strides.

Large extents reach a kernel at run time, and only their class is compiled in, so that a new shape
seldom needs new code.
"""

from __future__ import annotations

from collections.abc import Container

SHORT = 4
_SHORT_ROW = 16
LARGEST_HINT = 1 << 26
_LEADING_RATIO, _INNER_RATIO = 4, 2
"""Row counts vary most from call to call, so their classes are the widest."""


def is_static(extent: int, *, inner: bool) -> bool:
    return extent <= (_SHORT_ROW if inner else SHORT)


def extent_class(extent: int, *, inner: bool) -> int:
    """The length to plan for."""
    if is_static(extent, inner=inner):
        return extent
    return _size_class(extent, _INNER_RATIO if inner else _LEADING_RATIO)


def fixed_stride(stride: int, item: int, static_extents: Container[int]) -> int | None:
    """A byte stride in elements, if it is short enough to be compiled in."""
    short = abs(stride) <= SHORT * item or stride // item in static_extents
    return stride // item if short and stride % item == 0 else None


def count_class(count: int) -> range:
    """The values of a number that sizes a loop which share one plan with this one."""
    size = _size_class(count, _LEADING_RATIO)
    least = size // _LEADING_RATIO + 1 if size > _SHORT_ROW else -(2**63)
    return range(least, size + 1 if size < LARGEST_HINT else 2**63)


def _size_class(size: int, ratio: int) -> int:
    hint = _SHORT_ROW
    while hint < min(size, LARGEST_HINT):
        hint *= ratio
    return hint
