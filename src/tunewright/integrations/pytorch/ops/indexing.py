"""Reading and writing through tensors of indices."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.fx.node import map_arg

from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.integrations.pytorch.ops.table import (
    at,
    cast,
    count_up,
    full,
    lowers,
    snapshot,
    unwrapped,
    widened,
)

moves = partial(lowers, computes=False)


@moves("embedding")
def _embedding(weight: Any, indices: Any, *options_of_backward: Any) -> Any:
    return weight[unwrapped(indices, len(weight)), ...]


@lowers("embedding_dense_backward", accepts=lambda node: not node.args[4])
def _embedding_backward(grad: Any, indices: Any, rows: int, padding: int, by_count: bool) -> Any:
    table = full((rows, grad.shape[-1]), 0, grad.dtype)
    if padding >= 0:
        grad = np.where((indices == padding)[..., None], cast(0, grad.dtype), grad)
    np.add.at(table, unwrapped(indices, rows), grad)
    return table


def _lifted(row: Callable[..., Any]) -> Callable[..., Any]:
    """Along a dimension, a 0-d tensor counts as one of length 1."""

    def lifted(*operands: Any, **options: Any) -> Any:
        given = (np.atleast_1d(each) if type(each) is ArrayTracer else each for each in operands)
        made = row(*given, **options)
        like = operands[2 if row is _gather else 0]
        return made if like.ndim else made.reshape(())

    return lifted


def _slices(x: Any, dim: int, index: Any) -> tuple[Any, ...]:
    return at(dim, x.ndim, unwrapped(index, x.shape[dim]))


def _index_select(x: Any, dim: int, index: Any) -> Any:
    shape = list(x.shape)
    shape[dim] = len(index)
    return x[_slices(x, dim, index)] if x.size else full(shape, 0, x.dtype)


def _index_copy(x: Any, dim: int, index: Any, source: Any) -> Any:
    x = snapshot(x)
    if x.size:
        x[_slices(x, dim, index)] = source
    return x


def _index_add(x: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Any:
    x = snapshot(x)
    if x.size:
        np.add.at(x, _slices(x, dim, index), source * cast(alpha, x.dtype))
    return x


def _along(x: Any, dim: int, index: Any) -> tuple[Any, ...]:
    """The subscript by which `gather` and `scatter` name their elements."""
    places = [count_up(length, each, x.ndim) for each, length in enumerate(index.shape)]
    places[dim] = unwrapped(index, x.shape[dim])
    return tuple(places)


def _gather(x: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Any:
    return x[_along(x, dim, index)] if index.size else full(index.shape, 0, x.dtype)


def _scattered(source: Any, index: Any, like: Any) -> Any:
    is_tensor = type(source) is ArrayTracer
    return cast(source[tuple(map(slice, index.shape))] if is_tensor else source, like.dtype)


def _scatter(x: Any, dim: int, index: Any, source: Any) -> Any:
    x = snapshot(x)
    if index.size:
        x[_along(x, dim, index)] = _scattered(source, index, x)
    return x


def _scatter_add(x: Any, dim: int, index: Any, source: Any) -> Any:
    x = snapshot(x)
    if index.size:
        np.add.at(x, _along(x, dim, index), _scattered(source, index, x))
    return x


moves("index_select")(_lifted(_index_select))
moves("index_copy")(_lifted(_index_copy))
lowers("index_add")(_lifted(_index_add))
moves("gather")(_lifted(_gather))
moves("scatter.src scatter.value")(_lifted(_scatter))
lowers("scatter_add")(_lifted(_scatter_add))


def _has_no_masks(node: Any) -> bool:
    """A mask's values decide a shape."""
    return all(each is None or each.meta["val"].element_size() > 1 for each in node.args[1])


def _subscript(indices: list[Any]) -> tuple[Any, ...]:
    return (*(slice(None) if index is None else index for index in indices), ...)


@moves("index.Tensor _unsafe_index.Tensor", accepts=_has_no_masks)
def _index(x: Any, indices: list[Any]) -> Any:
    if x.size:
        return x[_subscript(indices)]
    zeros = [index if index is None else np.zeros(index.shape, int) for index in indices]
    return full(np.empty(x.shape)[_subscript(zeros)].shape, 0, x.dtype)


def _fills_a_mask(node: Any) -> bool:
    """Whether it is `x[:, mask] = number`, for which the count does not matter."""
    x, indices, value, *accumulate = map_arg(node.args, lambda each: each.meta["val"])
    *whole, mask = indices
    if any(each is not None for each in whole) or any(accumulate) or value.ndim:
        return False
    covered = x.shape[len(whole) :][: mask.ndim]
    return mask.dtype == torch.bool and str(covered) == str(mask.shape)  # No guard is added.


@moves("index_put _unsafe_index_put", accepts=lambda n: _has_no_masks(n) or _fills_a_mask(n))
def _index_put(x: Any, indices: list[Any], values: Any, accumulate: bool = False) -> Any:
    if not x.size:
        return x
    if (mask := indices[-1]) is not None and mask.dtype == bool:
        after = x.ndim - len(indices) + 1 - mask.ndim
        return np.where(mask.reshape(*mask.shape, *[1] * after), cast(values, x.dtype), x)
    if accumulate:
        x = snapshot(widened(x))
        np.add.at(x, _subscript(indices), cast(values, x.dtype))
    else:
        x = snapshot(x)
        x[_subscript(indices)] = cast(values, x.dtype)
    return x
