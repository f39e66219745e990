"""What a node of an ATen graph is, and whether it can be compiled."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch._prims_common import is_contiguous_or_false
from torch._subclasses import FakeTensor
from torch.fx.node import map_arg

from tunewright.integrations.pytorch.ops import LOWERINGS
from tunewright.integrations.pytorch.probing import eager_refusal, hint
from tunewright.support.location import Location

Node = Any

_DTYPE_NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
_DTYPES = frozenset(getattr(torch, name) for name in _DTYPE_NAMES.split())
_UNDECLARED_VIEWS = (torch.ops.aten._unsafe_view.default, torch.ops.aten.unsafe_split.Tensor)
_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
_MOST_VIEWS = 64
"""Views are followed by recursion, and `x = x[1:]` in a loop makes a chain of any length."""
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
    return gives_views(node.target) and obstacle_to(node) is None


def writes(node: Node) -> bool:
    """Whether it may change its operands. Only a schema can rule that out."""
    schema = getattr(node.target, "_schema", None)
    return bool(schema.is_mutable) if schema else not (is_number(node) or is_part(node))


def obstacle_to(node: Node) -> str | None:
    """Why PyTorch must run it."""
    if "tunewright_obstacle" not in node.meta:
        set_obstacle(node, _obstacle_to(node))
    obstacle: str | None = node.meta["tunewright_obstacle"]
    return obstacle


def set_obstacle(node: Node, obstacle: str | None) -> None:
    node.meta["tunewright_obstacle"] = obstacle


def _obstacle_to(node: Node) -> str | None:
    if (lowering := LOWERINGS.get(node.target)) is None:
        return "it has no lowering"
    operands = [each.meta.get("val") for each in node.all_input_nodes if not is_number(each)]
    results = [each for each in results_of(node) if each is not None]
    for tensor in (*operands, *results):
        if type(tensor) is not FakeTensor or tensor.layout != torch.strided:
            return "it takes a tensor that is not dense"
        if tensor.dtype not in _DTYPES:
            return f"it takes {tensor.dtype}"
        if tensor.is_neg():
            return "it takes a tensor that is lazily negated"
        if tensor.device.type not in ("cpu", "cuda"):
            return f"it takes a tensor on {tensor.device}"
    device = results[0].device if results else operands[0].device
    others = (each for each in node.all_input_nodes if not is_number(each))
    if not all(each.meta["val"].device == device or is_host_scalar(each) for each in others):
        return "its tensors are on several devices"
    if _is_beside_a_gpu(node, (*operands, *results)):
        return "it computes a number on the host"
    args, kwargs = map_arg((node.args, node.kwargs), lambda each: each.meta["val"])
    if any(isinstance(each, complex) for each in (*args, *kwargs.values())):
        return "it takes a complex number"
    if kwargs.get("pin_memory"):
        return "it gives pinned memory"
    if lowering.accepts and not lowering.accepts(node):
        return "it has no lowering for these arguments"
    if gives_views(node.target):
        return "it ends a long chain of views" if _views_under(node) >= _MOST_VIEWS else None
    if not all(map(_is_dense, results)) and _shows_strides(node):
        return "its result has gaps in memory"
    refusal = device.type == "cpu" and eager_refusal(node.target, args, kwargs)
    return f"it is refused: {refusal}" if refusal else None


def _views_under(node: Node) -> int:
    count = 0
    while is_view(node := node.args[0]):
        count += 1
    return count


def is_host_scalar(node: Node) -> bool:
    """A 0-d tensor on the CPU may stand beside a GPU's. It is passed there as a number."""
    value = node.meta["val"]
    is_scalar = isinstance(value, torch.Tensor) and value.device.type == "cpu" and not value.ndim
    return is_scalar and not is_view(node)


def _is_beside_a_gpu(node: Node, tensors: Sequence[Any]) -> bool:
    """Whether it works on the CPU's 0-d tensors, and would cut a GPU's kernels in two."""
    if any(tensor.ndim or tensor.device.type != "cpu" for tensor in tensors):
        return False
    inputs = (each.meta.get("val") for each in node.graph.find_nodes(op="placeholder"))
    return any(getattr(each, "is_cuda", False) for each in inputs)


def gives_views(op: Any) -> bool:
    return getattr(op, "is_view", False) or op in _UNDECLARED_VIEWS


def _shows_strides(node: Node) -> bool:
    """Whether the caller or an op such as `as_strided` could tell how its elements lie."""
    return any(
        _shows_strides(user)
        if is_part(user) or (user.target in LOWERINGS and gives_views(user.target))
        else user.target not in LOWERINGS
        for user in node.users
    )


def memory_order(tensor: Any) -> tuple[int, ...]:
    """The dimensions, outermost first."""
    sizes, strides = ([hint(n) for n in each] for each in (tensor.shape, tensor.stride()))
    if None in sizes or None in strides:
        return tuple(range(tensor.ndim))
    return tuple(sorted(range(tensor.ndim), key=lambda dim: (-strides[dim], sizes[dim] == 1)))


def _is_dense(tensor: Any) -> bool:
    """Whether its elements fill their memory."""
    sizes, strides = ([hint(n) for n in each] for each in (tensor.shape, tensor.stride()))
    if None in sizes or None in strides:  # They depend on values.
        return bool(is_contiguous_or_false(tensor))
    step = 1
    for dim in reversed(memory_order(tensor)):
        if sizes[dim] > 1 and strides[dim] != step and 0 not in sizes:
            return False
        step *= sizes[dim]
    return bool(hint(tensor.storage_offset()) == 0)


def location_of(node: Node) -> Location | None:
    """The innermost line of the model's source."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    return Location(frames[-1][0], int(frames[-1][1])) if frames else None
