"""Turns leaves into values that NumPy can read, and that later runs cannot change."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from tunewright.tuning.checking.values import is_plain_array, is_tensor, without_repeats
from tunewright.tuning.timing.gpu import on_host

# NumPy has no bfloat16, so its values are widened and keep their name.
_WIDENED_BFLOAT16 = np.dtype(np.float32, metadata={"stands_for": "bfloat16"})


def readable(leaf: Any) -> Any:
    leaf = on_host(leaf)
    if not is_tensor(leaf):
        return leaf
    dense = leaf.detach().to_dense()
    if str(dense.dtype) == "torch.bfloat16":
        return dense.float().numpy(force=True).view(_WIDENED_BFLOAT16)
    return dense.numpy(force=True)


def all_readable(found: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {path: readable(leaf) for path, leaf in found}


def snapshot(found: dict[str, Any]) -> dict[str, Any]:
    """Results may lie in a buffer that the next run writes again."""
    return {path: _kept(leaf) for path, leaf in found.items()}


def _kept(leaf: Any) -> Any:
    if is_plain_array(leaf):
        return np.broadcast_to(without_repeats(leaf).copy("K"), leaf.shape)
    if type(leaf).__hash__ is None:  # The mark of a value that can change.
        with suppress(Exception):
            return copy.copy(leaf)
    return leaf
