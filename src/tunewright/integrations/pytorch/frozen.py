"""Frozen weights, packed once into the layout that a product with few rows reads in place.

A packed copy must never outlive a change to its weight, and `_version` misses a write through
`.data` or NumPy. So the weight's storage is marked copy-on-write. PyTorch takes that mark off,
without copying, whenever it hands out a pointer to write through.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from tunewright.integrations.pytorch.nodes import Node
from tunewright.integrations.pytorch.probing import hint
from tunewright.runtime.residence.tensors import array_over

_MOST_ROWS = 256
"""Beside a product with more, packing takes no time to speak of."""
_LEAST_ELEMENTS = 1 << 14
_MOST_CHANGES = 4
"""A weight that has changed so often is not really frozen."""
_aten = torch.ops.aten
_PRODUCTS = (_aten.mm.default, _aten.addmm.default)


def worth_packing(nodes: Sequence[Node]) -> set[Node]:
    """The right operands of products with few rows, whose terms do not lie along memory."""
    found = set()
    for node in nodes:
        if node.target in _PRODUCTS:
            rows, weight = node.args[-2].meta["val"].shape[0], node.args[-1].meta["val"]
            is_few = (hint(rows) or _MOST_ROWS + 1) <= _MOST_ROWS
            is_large = (hint(weight.numel()) or 0) >= _LEAST_ELEMENTS
            if is_few and is_large and hint(weight.stride(0)) != 1:
                found.add(node.args[-1])
    return {node for node in found if node.op == "placeholder"}


class _Packings:
    """The packed copies of one storage, which all graphs share."""

    def __init__(self) -> None:
        self.arrays: dict[Any, Any] = {}
        self.changes = 0
        self.version: int | None = None


_PACKINGS = WeakIdKeyDictionary()
_LOCK = threading.Lock()


def packed(weight: Any) -> Any:
    """The weight as an array in Fortran order. None unless it is frozen, and can be watched."""
    if type(weight) is not torch.nn.Parameter or weight.requires_grad:
        return None
    storage = weight.untyped_storage()
    # Memory that came from a file or NumPy, or was shown to NumPy, can change unseen.
    if not storage.resizable() or storage.is_shared():
        _PACKINGS.pop(storage, None)
        return None
    place = weight.storage_offset(), weight.shape, weight.stride(), weight.dtype
    version = None if weight.is_inference() else weight._version
    with _LOCK:
        known = _PACKINGS.get(storage) or _PACKINGS.setdefault(storage, _Packings())
        if known.arrays and not (torch._C._is_cow_tensor(weight) and version == known.version):
            known.arrays.clear()
            known.changes += 1
        if place not in known.arrays and known.changes < _MOST_CHANGES and _watch(weight):
            copy = weight.t().contiguous().t()
            known.arrays[place], known.version = array_over(copy, copy.data_ptr(), copy), version
        return known.arrays.get(place)


def _watch(weight: Any) -> bool:
    """Whoever else holds the weight may have its address already, as by DLPack."""
    holders = torch._C._storage_Use_Count(weight.untyped_storage()._cdata)
    if weight._use_count() > 1 or holders > 2:  # The storage's own object is one.
        return False
    try:
        torch._lazy_clone(weight)
    except RuntimeError:  # Its allocator is not PyTorch's own.
        return False
    return True
