"""Products, softmax, norms, attention and losses, forwards and backwards."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tunewright.integrations.pytorch.ops.reductions import mean
from tunewright.integrations.pytorch.ops.table import (
    axes_of,
    cast,
    count_up,
    full,
    lowers,
    unwrapped,
)

_NO_REDUCTION, _MEAN = 0, 1


@lowers("mm bmm mv dot")
def _product(a: Any, b: Any) -> Any:
    return a @ b


@lowers("addmm baddbmm addmv")
def _product_and_bias(bias: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    product = a @ b if alpha == 1 else cast(alpha, a.dtype) * (a @ b)
    if beta == 0:  # Even a NaN in the bias is then ignored.
        return product
    return product + (bias if beta == 1 else cast(beta, a.dtype) * bias)


def _shifted(x: Any, axes: tuple[int, ...]) -> Any:
    return x - x.max(axes, keepdims=True) if x.size else x


@lowers("_softmax")
def _softmax(x: Any, dim: int, half_to_float: bool = False) -> Any:
    powers = np.exp(_shifted(x, axes_of(x, dim)))
    return powers / powers.sum(axes_of(x, dim), keepdims=True)


@lowers("_safe_softmax", accepts=lambda node: len(node.args) == 2)
def _safe_softmax(x: Any, dim: int) -> Any:
    return np.where((x == -math.inf).all(axes_of(x, dim), keepdims=True), 0, _softmax(x, dim))


@lowers("_log_softmax")
def _log_softmax(x: Any, dim: int, half_to_float: bool) -> Any:
    shifted = _shifted(x, axes_of(x, dim))
    return shifted - np.log(np.exp(shifted).sum(axes_of(x, dim), keepdims=True))


@lowers("_softmax_backward_data")
def _softmax_backward(grad: Any, y: Any, dim: int, input_dtype: Any) -> Any:
    return y * (grad - (grad * y).sum(axes_of(y, dim), keepdims=True))


@lowers("_log_softmax_backward_data")
def _log_softmax_backward(grad: Any, y: Any, dim: int, input_dtype: Any) -> Any:
    return grad - np.exp(y) * grad.sum(axes_of(y, dim), keepdims=True)


def _last_axes(x: Any, shape: list[int]) -> tuple[int, ...]:
    return tuple(range(x.ndim - len(shape), x.ndim))


@lowers("native_layer_norm")
def _layer_norm(x: Any, shape: list[int], weight: Any, bias: Any, eps: float) -> tuple[Any, ...]:
    axes = _last_axes(x, shape)
    centre = mean(x, axes)
    centred = x - centre
    scale = 1 / np.sqrt(mean(centred * centred, axes) + eps)
    y = centred * scale if weight is None else centred * scale * weight
    return y if bias is None else y + bias, centre, scale


@lowers("native_layer_norm_backward")
def _layer_norm_backward(
    grad: Any, x: Any, shape: list[int], centre: Any, scale: Any, weight: Any, *unused: Any
) -> tuple[Any, ...]:
    axes, rows = _last_axes(x, shape), tuple(range(x.ndim - len(shape)))
    normal = (x - centre) * scale
    inner = grad if weight is None else grad * weight
    of_x = scale * (inner - mean(inner, axes) - normal * mean(inner * normal, axes))
    return of_x, (grad * normal).sum(rows), grad.sum(rows)


def _is_plain_attention(node: Any) -> bool:
    """The forward and the backward op have keys and values just after the queries."""
    queries, keys = (each.meta["val"] for each in node.args[1:3])
    if "backward" not in str(node.target):
        queries = node.args[0].meta["val"]
    return str(queries.shape[:2]) == str(keys.shape[:2])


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


@lowers("_scaled_dot_product_flash_attention_for_cpu", accepts=_is_plain_attention)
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
    return out, log_total[..., 0]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward", accepts=_is_plain_attention)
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
    scale = _scale_for(q, scale)
    weights = np.exp(_scores(q, k, is_causal, attn_mask, scale) - log_total[..., None])
    of_scores = weights * (grad @ v.mT - (grad * out).sum(-1, keepdims=True)) * scale
    return of_scores @ k, of_scores.mT @ q, weights.mT @ grad


def _weights_of(x: Any, target: Any, weight: Any, ignored: int) -> tuple[Any, Any, Any]:
    """For each sample: whether it counts, its class, and its weight."""
    counts = target != ignored
    classes = unwrapped(np.where(counts, target, 0), x.shape[-1])
    return counts, classes, cast(counts, x.dtype) * (1 if weight is None else weight[classes])


@lowers("nll_loss_forward", accepts=lambda node: node.args[0].meta["val"].ndim == 2)
def _loss(x: Any, target: Any, weight: Any, reduction: int, ignored: int) -> tuple[Any, Any]:
    counts, classes, weights = _weights_of(x, target, weight, ignored)
    losses = np.where(counts, -x[count_up(len(x)), classes] * weights, 0)
    if reduction == _NO_REDUCTION:
        return losses, full((), 0, x.dtype)
    total = weights.sum()
    return losses.sum() / total if reduction == _MEAN else losses.sum(), total


@lowers("nll_loss_backward", accepts=lambda node: node.args[1].meta["val"].ndim == 2)
def _loss_backward(
    grad: Any, x: Any, target: Any, weight: Any, reduction: int, ignored: int, total: Any
) -> Any:
    counts, classes, weights = _weights_of(x, target, weight, ignored)
    of_loss = np.where(counts, -weights * (grad / total if reduction == _MEAN else grad), 0)
    return np.where(classes[:, None] == count_up(x.shape[1]), of_loss[:, None], 0)
