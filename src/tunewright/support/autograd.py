"""Calls that PyTorch would need a record of. Only code that has met a tensor imports this."""

from __future__ import annotations

from typing import Any

import torch
from torch.autograd import forward_ad

from tunewright.support.errors import UnfitTensorError

_PROXY = torch._C._TorchDispatchModeKey.PROXY
_count_modes, _is_tracing = torch._C._len_torch_dispatch_stack, torch._C._is_tracing


def refuse_if_recorded(tensor: Any) -> None:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise UnfitTensorError(
            "a tensor requires grad, and this call records none: give the function a backward "
            "with tw.pytorch.custom_op, call it under torch.no_grad(), or pass tensor.detach()"
        )
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        raise UnfitTensorError(
            "a tensor has a forward-mode tangent, which this call would lose: pass tensor.detach()"
        )
    if _is_tracing() or (_count_modes() and torch._C._get_dispatch_mode(_PROXY)):
        raise UnfitTensorError(
            "a tensor is being traced by PyTorch, which would take this call's results for "
            "constants: register the function with tw.pytorch.custom_op"
        )
