"""Losses, forwards and backwards."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tunewright.integrations.pytorch.ops.table import cast, count_up, full, lowers, unwrapped

_NO_REDUCTION, _MEAN = 0, 1


def _weights_of(x: Any, target: Any, weight: Any, ignored: int) -> tuple[Any, Any, Any]:
    """For each sample: whether it counts, its class, and its weight."""
    counts = target != ignored
    classes = unwrapped(np.where(counts, target, 0), x.shape[1])
    return counts, classes, cast(counts, x.dtype) * (1 if weight is None else weight[classes])


def _batched(x: Any, target: Any) -> tuple[Any, Any]:
    return (x[None], target.reshape(1)) if x.ndim == 1 else (x, target)


@lowers("nll_loss_forward nll_loss2d_forward")
def _loss(given: Any, target: Any, weight: Any, reduction: int, ignored: int) -> tuple[Any, Any]:
    x, target = _batched(given, target)
    counts, classes, weights = _weights_of(x, target, weight, ignored)
    sample, *place = (count_up(n, dim, target.ndim) for dim, n in enumerate(target.shape))
    losses = np.where(counts, -x[sample, classes, *place] * weights, 0)
    if reduction == _NO_REDUCTION and given.ndim > 1:
        return losses, full((), 0, x.dtype)
    total = weights.sum()
    return losses.sum() / total if reduction == _MEAN else losses.sum(), total


@lowers("nll_loss_backward nll_loss2d_backward")
def _loss_backward(
    grad: Any, given: Any, target: Any, weight: Any, reduction: int, ignored: int, total: Any
) -> Any:
    x, target = _batched(given, target)
    counts, classes, weights = _weights_of(x, target, weight, ignored)
    of_loss = np.where(counts, -weights * (grad / total if reduction == _MEAN else grad), 0)
    is_target = classes[:, None] == count_up(x.shape[1], 1, x.ndim)
    return np.where(is_target, of_loss[:, None], 0).reshape(given.shape)


def _distance(names: str, loss: Callable[..., Any], slope: Callable[..., Any]) -> None:
    """A loss that is a function of each element's error."""
    forward, backward = names.split()

    @lowers(forward)
    def _(x: Any, target: Any, reduction: int = _MEAN, *width: float) -> Any:
        losses = loss(x - target, *width)
        if reduction == _NO_REDUCTION:
            return losses
        return losses.sum() / losses.size if reduction == _MEAN else losses.sum()

    @lowers(backward, accepts=lambda node: node.meta["val"].is_floating_point())
    def _(grad: Any, x: Any, target: Any, reduction: int, *width: float) -> Any:
        share = 1 / max(x.size, 1) if reduction == _MEAN else 1
        return slope(x - target, *width) * share * grad


def _smooth(error: Any, width: float = 1) -> Any:
    return np.where(abs(error) < width, 0.5 * error * error / width, abs(error) - 0.5 * width)


def _smooth_slope(error: Any, width: float) -> Any:
    return np.clip(error / width, -1, 1) if width else np.sign(error)


_distance("mse_loss mse_loss_backward", np.square, lambda error: 2 * error)
_distance("smooth_l1_loss smooth_l1_loss_backward", _smooth, _smooth_slope)
_distance(
    "huber_loss huber_loss_backward",
    lambda error, width=1: width * _smooth(error, width),
    lambda error, width: np.clip(error, -width, width),
)
