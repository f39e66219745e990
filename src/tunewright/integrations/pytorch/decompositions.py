"""The ops that are written, while a graph is captured, in terms of those that have lowerings."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._prims_common import suggest_memory_format
from torch.utils._pytree import tree_leaves

from tunewright.integrations.pytorch import fast_paths
from tunewright.integrations.pytorch.nodes import memory_order
from tunewright.integrations.pytorch.ops.table import overloads
from tunewright.integrations.pytorch.probing import eager_refusal

_BATCH_NORMS = (
    "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats"
    " _native_batch_norm_legit_functional _native_batch_norm_legit_no_training"
)
_BY_PYTORCH = (
    f"{_BATCH_NORMS} native_batch_norm_backward native_dropout_backward"
    " celu elu elu_backward glu glu_backward hardsigmoid hardsigmoid_backward hardswish"
    " hardswish_backward hardtanh_backward leaky_relu leaky_relu_backward log_sigmoid_forward"
    " log_sigmoid_backward mish mish_backward silu_backward softplus softplus_backward threshold"
    " _prelu_kernel _prelu_kernel_backward binary_cross_entropy_with_logits"
    " addr aminmax count_nonzero count_nonzero.dim_IntList eye eye.m frac linalg_vector_norm"
    " logsumexp nan_to_num nansum roll std_mean.correction pixel_shuffle pixel_unshuffle"
    " reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d"
    " xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other"
)
_FOR_EACH = (
    "add.List add.Scalar add.ScalarList add.Tensor sub.List sub.Scalar sub.ScalarList"
    " mul.List mul.Scalar mul.ScalarList mul.Tensor div.List div.Scalar div.ScalarList div.Tensor"
    " addcmul.Scalar addcmul.ScalarList addcdiv.Scalar addcdiv.ScalarList lerp.List lerp.Scalar"
    " pow.Scalar pow.ScalarAndTensor maximum.List minimum.List clamp_min.Scalar clamp_max.Scalar"
    " abs neg reciprocal sign sqrt norm.Scalar"
)
_FOR_ONE: dict[str, Callable[..., Any]] = {
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
}


def _for_each(function: Callable[..., Any], *operands: Any, **options: Any) -> list[Any]:
    """An optimizer's op on lists of tensors."""
    count = next(len(each) for each in operands if isinstance(each, list | tuple))
    lists = (each if isinstance(each, list | tuple) else [each] * count for each in operands)
    return [function(*items, **options) for items in zip(*lists, strict=True)]


def _dropout(x: Any, rate: float, is_training: bool | None) -> Any:
    """Eager's own draws. They do not depend on `x`, so they need not interrupt its kernels."""
    if x.device.type != "cpu" or is_training is False or not 0 < rate <= 1:
        return NotImplemented
    if rate == 1:
        return x * 0, torch.zeros_like(x, dtype=torch.bool)
    order, dims = memory_order(torch.empty_like(x)), list(range(x.ndim))
    room = torch.empty_permuted([x.shape[n] for n in order], dims, dtype=torch.bool, device="cpu")
    kept = torch.ops.aten.bernoulli.p(room, 1 - rate).permute([order.index(n) for n in dims])
    return x * kept * (1 / (1 - rate)), kept


def _mixed_norm(op: Any, rule: Callable[..., Any] | None, x: Any, *rest: Any) -> Any:
    """Beside weights in float32, eager keeps a half's statistics so too, but capture would not."""
    weights = {each.dtype for each in rest if isinstance(each, torch.Tensor)}
    if x.device.type != "cpu" or x.dtype == torch.float32 or weights != {torch.float32}:
        return rule(x, *rest) if rule else NotImplemented
    y, *statistics = (rule or op)(x.float(), *rest)
    return y.to(x.dtype), *statistics


def _laid_out(layout: Callable[[Any], Any], rule: Callable[..., Any], x: Any, *rest: Any) -> Any:
    """The rule's first result in the layout that eager gives it on the CPU."""
    made = rule(x, *rest)
    if x.device.type != "cpu":
        return made
    return made[0].contiguous(memory_format=layout(x)), *made[1:]


def _in_doubles(op: Any, x: Any, dim: int, *, dtype: Any = None) -> Any:
    """As eager scans on the CPU. In float32, a running sum of a million terms is 1% off."""
    if x.device.type != "cpu" or (dtype or x.dtype) != torch.float32:
        return NotImplemented
    return op(x.float(), dim, dtype=torch.float64).float()


_UNPROBED = {torch.ops.aten.native_dropout.default: _dropout, **fast_paths.RULES}


def _unless_refused(op: Any, rule: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A rule would hide eager's errors, and is not written for sparse or complex tensors."""
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    if any(x.layout != torch.strided or x.is_complex() or x.is_quantized for x in tensors):
        return NotImplemented
    devices = [x.device for x in tensors] or [kwargs.get("device") or torch.device("cpu")]
    is_probed = all(each.type == "cpu" for each in devices) and op not in _UNPROBED
    if is_probed and eager_refusal(op, args, kwargs):
        return NotImplemented
    return rule(*args, **kwargs)


@cache
def decompositions(has_doubles: bool = True) -> dict[Any, Any]:
    rules = get_decompositions(overloads(_BY_PYTORCH))
    rules |= _UNPROBED
    for op in overloads(_BATCH_NORMS):
        rules[op] = partial(_laid_out, suggest_memory_format, rules[op])
    for op in overloads("log_sigmoid_forward"):
        rules[op] = partial(_laid_out, lambda x: torch.contiguous_format, rules[op])
    for op in overloads(f"native_layer_norm native_group_norm {_BATCH_NORMS}"):
        rules[op] = partial(_mixed_norm, op, rules.get(op))
    if has_doubles:
        rules |= {op: partial(_in_doubles, op) for op in overloads("cumsum cumprod")}
    for name in _FOR_EACH.split():
        function = name.partition(".")[0]
        (op,) = overloads(f"_foreach_{name}")
        rules[op] = partial(_for_each, _FOR_ONE.get(function) or getattr(torch, function))
    return {op: partial(_unless_refused, op, rule) for op, rule in rules.items()}
