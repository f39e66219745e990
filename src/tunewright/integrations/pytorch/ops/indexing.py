"""Reading and writing through tensors of indices."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tunewright.graph.tracing.arrays import ArrayTracer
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
    return snapshot(weight)[unwrapped(indices, len(weight)), ...]


@lowers("embedding_dense_backward", accepts=lambda node: not node.args[4])
def _embedding_backward(grad: Any, indices: Any, rows: int, padding: int, by_count: bool) -> Any:
    table = full((rows, grad.shape[-1]), 0, grad.dtype)
    if padding >= 0:
        grad = np.where((indices == padding)[..., None], 0, grad)
    np.add.at(table, unwrapped(indices, rows), grad)
    return table


def _has_dimensions(node: Any) -> bool:
    return bool(node.args[0].meta["val"].ndim and node.args[2].meta["val"].ndim)


@moves("index_select", accepts=_has_dimensions)
def _index_select(x: Any, dim: int, index: Any) -> Any:
    return x[at(dim, x.ndim, unwrapped(index, x.shape[dim]))]


def _along(x: Any, dim: int, index: Any) -> tuple[Any, ...]:
    """The subscript by which `gather` and `scatter` name their elements."""
    places = [count_up(length, each, x.ndim) for each, length in enumerate(index.shape)]
    places[dim] = unwrapped(index, x.shape[dim])
    return tuple(places)


@moves("gather", accepts=_has_dimensions)
def _gather(x: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Any:
    return x[_along(x, dim, index)] if index.size else full(index.shape, 0, x.dtype)


def _scattered(source: Any, index: Any, like: Any) -> Any:
    is_tensor = type(source) is ArrayTracer
    return cast(source[tuple(map(slice, index.shape))] if is_tensor else source, like.dtype)


@moves("scatter.src scatter.value", accepts=_has_dimensions)
def _scatter(x: Any, dim: int, index: Any, source: Any) -> Any:
    x = snapshot(x)
    if index.size:
        x[_along(x, dim, index)] = _scattered(source, index, x)
    return x


@lowers("scatter_add", accepts=_has_dimensions)
def _scatter_add(x: Any, dim: int, index: Any, source: Any) -> Any:
    x = snapshot(x)
    if index.size:
        np.add.at(x, _along(x, dim, index), _scattered(source, index, x))
    return x


def _has_no_masks(node: Any) -> bool:
    """A mask's values decide a shape."""
    return all(each is None or each.meta["val"].element_size() > 1 for each in node.args[1])


def _subscript(indices: list[Any]) -> tuple[Any, ...]:
    return (*(slice(None) if index is None else index for index in indices), ...)


@moves("index.Tensor _unsafe_index.Tensor", accepts=_has_no_masks)
def _index(x: Any, indices: list[Any]) -> Any:
    return snapshot(x)[_subscript(indices)]


@moves("index_put _unsafe_index_put", accepts=_has_no_masks)
def _index_put(x: Any, indices: list[Any], values: Any, accumulate: bool = False) -> Any:
    if accumulate:
        x = snapshot(widened(x))
        np.add.at(x, _subscript(indices), cast(values, x.dtype))
    else:
        x = snapshot(x)
        x[_subscript(indices)] = cast(values, x.dtype)
    return x
