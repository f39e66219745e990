"""The ops that PyTorch is asked to write in terms of those that have lowerings."""

from __future__ import annotations

from functools import cache
from typing import Any

import torch
from torch._decomp import get_decompositions

from tunewright.integrations.pytorch.ops import LOWERINGS

_DECOMPOSED = (
    "_native_batch_norm_legit _native_batch_norm_legit_functional"
    " _native_batch_norm_legit_no_training native_batch_norm native_batch_norm_backward"
    " native_group_norm native_group_norm_backward _fused_rms_norm _fused_rms_norm_backward"
    " native_dropout_backward"
    " celu elu elu_backward glu glu_backward hardsigmoid hardsigmoid_backward hardswish"
    " hardswish_backward hardtanh_backward leaky_relu leaky_relu_backward log_sigmoid_forward"
    " log_sigmoid_backward mish mish_backward silu_backward softplus softplus_backward threshold"
    " binary_cross_entropy_with_logits huber_loss huber_loss_backward mse_loss mse_loss_backward"
    " smooth_l1_loss smooth_l1_loss_backward"
    " addr count_nonzero eye frac linalg_vector_norm logsumexp nan_to_num nansum roll std_mean"
    " xlogy"
)


@cache
def decompositions() -> dict[Any, Any]:
    table = get_decompositions([getattr(torch.ops.aten, name) for name in _DECOMPOSED.split()])
    return {op: rule for op, rule in table.items() if op not in LOWERINGS}
