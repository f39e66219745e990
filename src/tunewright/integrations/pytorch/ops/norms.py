"""Norms, forwards and backwards. Batch norm is decomposed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tunewright.integrations.pytorch.ops.reductions import mean
from tunewright.integrations.pytorch.ops.table import lowers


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


def _through_norm(grad: Any, normal: Any, scale: Any, axes: tuple[int, ...]) -> Any:
    return scale * (grad - mean(grad, axes) - normal * mean(grad * normal, axes))


@lowers("native_layer_norm_backward")
def _layer_norm_backward(
    grad: Any, x: Any, shape: list[int], centre: Any, scale: Any, weight: Any, *unused: Any
) -> tuple[Any, ...]:
    axes, rows = _last_axes(x, shape), tuple(range(x.ndim - len(shape)))
    normal = (x - centre) * scale
    inner = grad if weight is None else grad * weight
    return _through_norm(inner, normal, scale, axes), (grad * normal).sum(rows), grad.sum(rows)


def _grouped(x: Any, groups: int) -> Any:
    """By sample, group, channel in the group, and place."""
    return x.reshape(len(x), groups, x.shape[1] // groups, math.prod(x.shape[2:]))


def _by_channel(weight: Any, groups: int) -> Any:
    return weight.reshape(groups, len(weight) // groups, 1)


@lowers("native_group_norm")
def _group_norm(x: Any, weight: Any, bias: Any, *rest: Any) -> tuple[Any, ...]:
    *_, groups, eps = rest
    weight, bias = (each if each is None else _by_channel(each, groups) for each in (weight, bias))
    grouped = _grouped(x, groups)
    y, centre, scale = _layer_norm(grouped, grouped.shape[2:], weight, bias, eps)
    return y.reshape(x.shape), centre[..., 0, 0], scale[..., 0, 0]


@lowers("native_group_norm_backward")
def _group_norm_backward(
    grad: Any, x: Any, centre: Any, scale: Any, weight: Any, *rest: Any
) -> tuple[Any, ...]:
    groups = rest[3]
    grad, scale = _grouped(grad, groups), scale[..., None, None]
    normal = (_grouped(x, groups) - centre[..., None, None]) * scale
    inner = grad if weight is None else grad * _by_channel(weight, groups)
    of_x = _through_norm(inner, normal, scale, (2, 3))
    return of_x.reshape(x.shape), (grad * normal).sum((0, 3)).ravel(), grad.sum((0, 3)).ravel()
