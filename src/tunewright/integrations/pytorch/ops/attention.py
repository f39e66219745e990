"""The CPU's fused attention, forwards and backwards."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tunewright.integrations.pytorch.ops.table import count_up, lowers
from tunewright.integrations.pytorch.ops.windows import kept


def _for_each_head(q: Any, shared: Any) -> Any:
    """Groups of query heads may share their keys and values."""
    batch, heads, *rest = shared.shape
    if heads == q.shape[1]:
        return shared
    repeated = np.broadcast_to(shared[:, :, None], (batch, heads, q.shape[1] // heads, *rest))
    return repeated.reshape(batch, q.shape[1], *rest)


def _over_groups(grad: Any, shape: tuple[int, ...]) -> Any:
    if grad.shape == shape:
        return grad
    return grad.reshape(*shape[:2], grad.shape[1] // shape[1], *shape[2:]).sum(2)


def _scores(q: Any, k: Any, is_causal: bool, mask: Any, scale: float) -> Any:
    scores = q @ k.mT * scale
    if mask is not None:
        scores = scores + mask
    if is_causal:
        scores = np.where(_is_visible(q, k), scores, -math.inf)
    return scores


def _is_visible(q: Any, k: Any) -> Any:
    return count_up(k.shape[-2], -1, 2) <= count_up(q.shape[-2], -2, 2)


def _scale_for(q: Any, scale: float | None) -> float:
    return 1 / math.sqrt(q.shape[-1]) if scale is None else scale


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    q: Any,
    k: Any,
    v: Any,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Any = None,
    scale: float | None = None,
) -> tuple[Any, Any]:
    k, v = _for_each_head(q, k), _for_each_head(q, v)
    scores = _scores(q, k, is_causal, attn_mask, _scale_for(q, scale))
    top = scores.max(-1, keepdims=True)
    powers = np.exp(scores - top)
    total = powers.sum(-1, keepdims=True)
    out, log_total = (powers / total) @ v, top + np.log(total)
    if attn_mask is not None:  # A query that may see no key gives zeros.
        is_hidden = attn_mask == -math.inf
        is_hidden = is_hidden | ~_is_visible(q, k) if is_causal else is_hidden
        is_blind = is_hidden.all(-1, keepdims=True)
        out, log_total = np.where(is_blind, 0, out), np.where(is_blind, 0, log_total)
    return _by_tokens(out), log_total[..., 0]


def _by_tokens(heads: Any) -> Any:
    """Stored with each token's heads side by side, which is how the next product reads them."""
    return kept(heads.swapaxes(-3, -2)).swapaxes(-3, -2)


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(
    grad: Any,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    log_total: Any,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Any = None,
    scale: float | None = None,
) -> tuple[Any, ...]:
    scale, shapes = _scale_for(q, scale), (k.shape, v.shape)
    k, v = _for_each_head(q, k), _for_each_head(q, v)
    # Each of these two is needed along its rows and along its columns.
    weights = kept(np.exp(_scores(q, k, is_causal, attn_mask, scale) - log_total[..., None]))
    of_scores = kept(weights * (grad @ v.mT - kept((grad * out).sum(-1, keepdims=True))) * scale)
    of_keys_and_values = map(_over_groups, (of_scores.mT @ q, weights.mT @ grad), shapes)
    return tuple(map(_by_tokens, (of_scores @ k, *of_keys_and_values)))
