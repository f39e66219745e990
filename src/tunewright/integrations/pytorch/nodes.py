"""What a node of an ATen graph is, and whether it can be compiled."""

from __future__ import annotations

import operator
import re
from typing import Any

import torch
from torch._subclasses import FakeTensor

from tunewright.integrations.pytorch.ops import LOWERINGS
from tunewright.support.location import Location

Node = Any

_DTYPE_NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
_DTYPES = frozenset(getattr(torch, name) for name in _DTYPE_NAMES.split())
_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
_FRAME = re.compile(r'File "(.+)", line (\d+)')


def results_of(node: Node) -> list[Any]:
    """PyTorch's stand-ins for what the node gives."""
    value = node.meta.get("val")
    return list(value) if isinstance(value, list | tuple) else [value]


def is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), _NUMBERS)


def is_part(node: Node) -> bool:
    """Whether it picks one of another node's results."""
    return node.target is operator.getitem


def is_view(node: Node) -> bool:
    """Views belong to no step: whoever needs one takes it anew."""
    if is_part(node):
        return is_view(node.args[0])
    shares_memory = getattr(node.target, "is_view", False)
    is_reshape = node.target is torch.ops.aten._unsafe_view.default
    return (shares_memory or is_reshape) and obstacle_to(node) is None


def writes(node: Node) -> bool:
    """Whether it may change its operands. Only a schema can rule that out."""
    schema = getattr(node.target, "_schema", None)
    return bool(schema.is_mutable) if schema else not (is_number(node) or is_part(node))


def obstacle_to(node: Node) -> str | None:
    """Why PyTorch must run it."""
    if "tunewright_obstacle" not in node.meta:
        node.meta["tunewright_obstacle"] = _obstacle_to(node)
    obstacle: str | None = node.meta["tunewright_obstacle"]
    return obstacle


def _obstacle_to(node: Node) -> str | None:
    if (lowering := LOWERINGS.get(node.target)) is None:
        return "it has no lowering"
    operands = [each.meta.get("val") for each in node.all_input_nodes if not is_number(each)]
    results = [each for each in results_of(node) if each is not None]
    for tensor in (*operands, *results):
        if type(tensor) is not FakeTensor or tensor.layout != torch.strided:
            return "it takes a tensor that is not dense"
        if tensor.dtype not in _DTYPES or tensor.is_neg():
            return f"it takes {tensor.dtype}"
        if tensor.device.type not in ("cpu", "cuda"):
            return f"it takes a tensor on {tensor.device}"
    if len({tensor.device for tensor in (*operands, *results)}) > 1:
        return "its tensors are on several devices"
    if any(isinstance(each, complex) for each in node.args):
        return "it takes a complex number"
    is_fresh = not (node.target.is_view or writes(node))
    if is_fresh and None in map(memory_order, results):
        return "its result has gaps in memory"
    if lowering.accepts and not lowering.accepts(node):
        return "it has no lowering for these arguments"
    return None


def memory_order(tensor: Any) -> tuple[int, ...] | None:
    """The dimensions, outermost first. None unless the elements fill their memory."""
    # A size that depends on values has no hint, and is taken to be long.
    sizes, strides = ([hint(n) for n in each] for each in (tensor.shape, tensor.stride()))
    if None in sizes or None in strides:
        return tuple(range(tensor.ndim)) if _is_known_contiguous(tensor) else None
    order = sorted(range(tensor.ndim), key=lambda dim: (-strides[dim], sizes[dim] == 1))
    step = 1
    for dim in reversed(order):
        if sizes[dim] > 1 and strides[dim] != step and 0 not in sizes:
            return None
        step *= sizes[dim]
    return tuple(order) if hint(tensor.storage_offset()) == 0 else None


def _is_known_contiguous(tensor: Any) -> bool:
    from torch._prims_common import is_contiguous_or_false

    return bool(is_contiguous_or_false(tensor))


def hint(size: Any) -> Any:
    """The size at the call that was captured. `int()` would tie the graph to it."""
    return size.node.hint if isinstance(size, torch.SymInt) else size


def location_of(node: Node) -> Location | None:
    """The innermost line of the model's source."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    return Location(frames[-1][0], int(frames[-1][1])) if frames else None
