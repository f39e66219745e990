"""Which of a call's NumPy arrays share memory. Code that is right otherwise may be wrong then."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy import ndarray

HOLDERS = ndarray, tuple, list, dict
_MOST_ITEMS = 8
_MOST_WORK: Any = 1000  # NumPy takes any number, though its type hints do not.

Overlap = tuple[int, int, int, tuple[int, ...], tuple[int, ...]]
"""The places of two arrays, the bytes from the first to the second, and the strides of each."""


def arrays_in(values: Iterable[Any]) -> list[Any]:
    """Those among the values, and among the items of their short containers."""
    found = []
    for value in values:
        if isinstance(value, ndarray):
            found.append(value)
        elif isinstance(value, HOLDERS) and len(value) <= _MOST_ITEMS:
            for item in value.values() if isinstance(value, dict) else value:
                if isinstance(item, ndarray):
                    found.append(item)
    return found


def overlaps(arrays: Sequence[Any]) -> tuple[Overlap, ...]:
    owners: list[int] = []
    for array in arrays:
        owner = array.base
        if owner is None:
            owner = array
        elif type(owner) is not ndarray or owner.base is not None:
            break
        if (identity := id(owner)) in owners:
            break
        owners.append(identity)
    else:  # Each lies in an allocation of its own.
        return ()
    found = []
    for (i, a), (j, b) in combinations(enumerate(arrays), 2):
        if a is b:
            found.append((i, j, 0, a.strides, b.strides))
        elif np.may_share_memory(a, b, max_work=_MOST_WORK):
            found.append((i, j, b.ctypes.data - a.ctypes.data, a.strides, b.strides))
    return tuple(found)
