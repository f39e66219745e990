"""Tensors whose gradients a call would lose. Only code that has met a tensor imports this."""

from __future__ import annotations

from typing import Any

import torch
from torch.autograd import forward_ad

from tunewright.support.errors import UnfitTensorError


def refuse_lost_gradient(tensor: Any) -> None:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise UnfitTensorError(
            "a tensor requires grad, and this call records none: give the function a backward "
            "with tw.pytorch.custom_op, call it under torch.no_grad(), or pass tensor.detach()"
        )
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        raise UnfitTensorError(
            "a tensor has a forward-mode tangent, which this call would lose: pass tensor.detach()"
        )
