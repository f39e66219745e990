"""The single ops that PyTorch's own transformer modules call in inference, as their parts."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.nn import functional

_OF_KEYS = 1
"""The type of a mask with a row for each sequence. The others broadcast as they are."""


def attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    in_weight: Any,
    in_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    needs_weights: bool = True,
    averages_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    sources = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    q, k, v = (functional.linear(*s).unflatten(-1, (heads, -1)).transpose(1, 2) for s in sources)
    scores = q @ k.mT * (1 / math.sqrt(width // heads))
    if mask is not None:  # Whatever is not zero hides a key.
        hidden = mask[:, None, None] if mask_type == _OF_KEYS else mask
        scores = scores.masked_fill(hidden.bool(), -math.inf)
    weights = scores.softmax(-1)
    joined = (weights @ v).transpose(1, 2).flatten(2)
    shown = weights.mean(1) if averages_weights else weights
    return functional.linear(joined, out_weight, out_bias), shown if needs_weights else q.new_empty(
        0
    )


def encoder_layer(
    x: Any,
    width: int,
    heads: int,
    in_weight: Any,
    in_bias: Any,
    out_weight: Any,
    out_bias: Any,
    uses_gelu: bool,
    norms_first: bool,
    eps: float,
    first_scale: Any,
    first_shift: Any,
    second_scale: Any,
    second_shift: Any,
    up_weight: Any,
    up_bias: Any,
    down_weight: Any,
    down_bias: Any,
    mask: Any = None,
    mask_type: int | None = None,
) -> Any:
    def attend(x: Any) -> Any:
        weights = in_weight, in_bias, out_weight, out_bias
        return attention(x, x, x, width, heads, *weights, mask, False, False, mask_type)[0]

    def feed(x: Any) -> Any:
        activate = functional.gelu if uses_gelu else functional.relu
        return functional.linear(
            activate(functional.linear(x, up_weight, up_bias)), down_weight, down_bias
        )

    for part, *norm in ((attend, first_scale, first_shift), (feed, second_scale, second_shift)):
        if norms_first:
            x = x + part(functional.layer_norm(x, (width,), *norm, eps))
        else:
            x = functional.layer_norm(x + part(x), (width,), *norm, eps)
    return x


RULES = {
    torch.ops.aten._native_multi_head_attention.default: attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: encoder_layer,
}
