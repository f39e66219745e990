"""What a run does with its array arguments: which it returns, and which it may only write."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tunewright.tuning.checking.compare import epsilon, typical_magnitude
from tunewright.tuning.checking.copies import Call, Changes, Copies
from tunewright.tuning.checking.values import Array, blocks, is_tensor

Aliases = dict[str, list[str]]


def aliases(result: dict[str, Any], call: Call) -> Aliases:
    """For each array in a result, the arguments whose memory it lies in."""
    arguments = {path: span for path, leaf in call.leaves().items() if (span := _span(leaf))}
    paths = list(arguments)
    starts, ends = np.array(list(arguments.values()), np.uint64).reshape(-1, 2).T
    return {
        path: [paths[n] for n in np.flatnonzero((starts < span[1]) & (span[0] < ends))]
        for path, leaf in result.items()
        if (span := _span(leaf))
    }


def alias_difference(got: Aliases, expected: Aliases) -> str:
    for path in expected | got:
        ours, theirs = got.get(path, []), expected.get(path, [])
        if ours != theirs:
            here, there = (" and ".join(each) or "no argument" for each in (ours, theirs))
            return f"{path} shares memory with {here}, and the reference's with {there}"
    return ""


def _span(leaf: Any) -> tuple[int, int] | None:
    if isinstance(leaf, np.ndarray) and leaf.size:
        return byte_bounds(leaf)
    if is_tensor(leaf) and leaf.numel():
        with suppress(RuntimeError):  # A sparse tensor has no single storage.
            storage = leaf.untyped_storage()
            return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    return None


def suspects(
    copies: Copies, changes: Changes, result: dict[str, Any], shared: Aliases
) -> list[int]:
    """The arrays in which a finished run may have written what was there. Likeliest first."""
    if not changes and shared and not any(shared.values()):
        return []  # It made new arrays and changed nothing, as a pure function does.
    seems_idle = not changes and result["result"] is None
    returned = [leaf for leaf in result.values() if isinstance(leaf, np.ndarray)]
    known, others = [], []
    for index, (now, before) in enumerate(copies.pairs):
        kind = now.dtype.kind
        if not (copies.is_writable(index) and (kind in "biu" or epsilon(now.dtype))):
            continue
        if not any((now[at] == before[at]).any() for at in blocks(now.shape)):
            continue
        if index in changes.arrays or any(np.may_share_memory(now, each) for each in returned):
            known.append(index)
        elif kind not in "iu" or seems_idle:  # Integers may be indices, which are best left alone.
            others.append(index)
    return known[::-1] + others[::-1]


def spoil(array: Array) -> None:
    """Change every value that can safely be changed.

    Floats stay finite, so that iterations end. Integers take the array's own extremes, so that
    indices stay in range.
    """
    if array.dtype.kind == "b":
        np.logical_not(array, out=array)
    elif array.dtype.kind in "iu":
        least, most = array.min(), array.max()
        for at in blocks(array.shape):
            array[at] = np.where(array[at] == least, most, least)
    else:
        scale = typical_magnitude(array) or 1.0
        for at in blocks(array.shape):
            array[at] = moved_far(array[at], scale)


def moved_far(values: Array, scale: float) -> Array:
    moved = 2 * np.abs(values) + scale
    return np.where(np.isfinite(moved), moved, 1)
