"""Gives a segment its inputs as arrays over the tensors' own memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from tunewright.integrations.pytorch.frozen import packed, worth_packing
from tunewright.integrations.pytorch.nodes import Node, is_number
from tunewright.integrations.pytorch.segment import Segment
from tunewright.runtime.residence.tensors import array_over


class Binding:
    """Weights keep their address, and so their array, from call to call."""

    def __init__(self, segment: Segment, has_guards: bool) -> None:
        """`has_guards` says that PyTorch has checked the layouts of the graph's own inputs."""
        written = segment.written
        packable = worth_packing(segment.nodes) - written
        tensors = [(n, node) for n, node in enumerate(segment.inputs) if not is_number(node)]
        self._packable = [n for n, node in tensors if node in packable]
        self._written = [n for n, node in tensors if node in written]
        # What is written may be the base of overlapping arguments, which has no guard.
        guarded = [(n, node) for n, node in tensors if has_guards and node not in written]
        self._fixed = [n for n, node in guarded if _has_one_layout(node)]
        self._varying = [n for n, _ in tensors if n not in self._fixed]
        self._last: list[tuple[Any, Any]] = [(None, None)] * len(segment.inputs)

    def __call__(self, values: Sequence[Any]) -> list[Any]:
        arrays, last, address_of = list(values), self._last, torch.Tensor.const_data_ptr
        for n in self._written:
            values[n].data_ptr()  # It ends any sharing by copy-on-write.
        for n in self._fixed:
            address, known = address_of(values[n]), last[n]
            if address != known[0]:
                known = last[n] = address, array_over(values[n], address)
            arrays[n] = known[1]
        for n in self._varying:
            tensor, known = values[n], last[n]
            place = address_of(tensor), tensor.shape, tensor.stride(), tensor.dtype
            if tensor.is_neg() or (not place[0] and tensor._is_zerotensor()):
                plain = tensor.clone()  # Autograd may hand over a gradient in these lazy forms.
                arrays[n] = array_over(plain, plain.data_ptr(), plain)
                continue
            if place != known[0]:
                known = last[n] = place, array_over(tensor, place[0])
            arrays[n] = known[1]
        for n in self._packable:
            if (copy := packed(values[n])) is not None:
                arrays[n] = copy
        return arrays


def _has_one_layout(node: Node) -> bool:
    tensor = node.meta["val"]
    sizes = (*tensor.shape, *tensor.stride())
    return node.op == "placeholder" and all(type(size) is int for size in sizes)
