"""Ops that move elements and compute nothing."""

from __future__ import annotations

from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tunewright.integrations.pytorch.ops.table import (
    at,
    axes_of,
    cast,
    count_up,
    full,
    lowers,
    snapshot,
)
from tunewright.ir.dtypes import DType

moves = partial(lowers, computes=False)


@moves("alias detach clone lift_fresh_copy _to_copy")
def _same(x: Any) -> Any:
    return snapshot(x)


@moves("prims::convert_element_type")
def _converted(x: Any, to: Any) -> Any:
    return x


@moves("copy")
def _copy(x: Any, source: Any, non_blocking: bool = False) -> Any:
    return np.broadcast_to(source, x.shape)


@moves("copy_", accepts=lambda node: node.args[0].op == "placeholder")
def _copy_into(x: Any, source: Any, non_blocking: bool = False) -> Any:
    x[...] = cast(source, x.dtype)
    return x


@moves("view _unsafe_view")
def _view(x: Any, size: list[int]) -> Any:
    return snapshot(x).reshape(size)


@moves("expand")
def _expand(x: Any, size: list[int], *, implicit: bool = False) -> Any:
    old = (*[1] * (len(size) - x.ndim), *x.shape)
    return np.broadcast_to(x, [was if n == -1 else n for n, was in zip(size, old, strict=True)])


@moves("permute")
def _permute(x: Any, dims: list[int]) -> Any:
    return x.transpose(dims) if x.ndim else x


@moves("t transpose.int")
def _transpose(x: Any, first: int = 0, second: int = -1) -> Any:
    return x.swapaxes(first, second) if x.ndim > 1 else x


@moves("unsqueeze")
def _unsqueeze(x: Any, dim: int) -> Any:
    return np.expand_dims(x, dim)


@moves("squeeze squeeze.dim squeeze.dims")
def _squeeze(x: Any, dims: int | list[int] | None = None) -> Any:
    axes = () if dims == [] else axes_of(x, dims)
    return x.squeeze(tuple(axis for axis in axes if x.shape[axis] == 1))


@moves("select.int")
def _select(x: Any, dim: int, index: int) -> Any:
    return x[at(dim, x.ndim, index)]


@moves("slice.Tensor")
def _slice(x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return x[at(dim, x.ndim, slice(start, end, step))]


@moves("split_with_sizes")
def _split_with_sizes(x: Any, sizes: list[int], dim: int = 0) -> list[Any]:
    return [_slice(x, dim, *ends) for ends in pairwise(accumulate(sizes, initial=0))]


@moves("split.Tensor unsafe_split.Tensor")
def _split(x: Any, size: int, dim: int = 0) -> list[Any]:
    return [_slice(x, dim, n, n + size) for n in range(0, x.shape[dim] or 1, size or 1)]


@moves("unbind.int")
def _unbind(x: Any, dim: int = 0) -> list[Any]:
    return [_select(x, dim, index) for index in range(x.shape[dim])]


@moves("diagonal")
def _diagonal(x: Any, offset: int = 0, first: int = 0, second: int = 1) -> Any:
    return np.diagonal(x, offset, first, second)


@moves("flip")
def _flip(x: Any, dims: list[int]) -> Any:
    return np.flip(x, axes_of(x, dims)) if dims and x.ndim else x


@moves("repeat")
def _repeat(x: Any, repeats: list[int]) -> Any:
    return np.tile(x, repeats)


@moves("cat")
def _cat(parts: list[Any], dim: int = 0, *, dtype: DType) -> Any:
    # A tensor of shape (0,) may stand beside any others.
    kept = [part for part in parts if part.shape != (0,)] or parts[:1]
    return np.concatenate([cast(part, dtype) for part in kept], dim % kept[0].ndim)


@moves("stack")
def _stack(parts: list[Any], dim: int = 0, *, dtype: DType) -> Any:
    return np.stack([cast(part, dtype) for part in parts], dim)


@moves("constant_pad_nd")
def _pad(x: Any, pad: list[int], value: Any = 0) -> Any:
    for place, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        dim = x.ndim - 1 - place
        ends = [
            full((*x.shape[:dim], max(n, 0), *x.shape[dim + 1 :]), value, x.dtype)
            for n in (before, after)
        ]
        x = np.concatenate([ends[0], x, ends[1]], dim)
        x = _slice(x, dim, max(-before, 0), x.shape[dim] + min(after, 0))
    return x


@moves("slice_scatter")
def _slice_scatter(
    x: Any, source: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    x = snapshot(x)
    x[at(dim, x.ndim, slice(start, end, step))] = cast(source, x.dtype)
    return x


@moves("select_scatter")
def _select_scatter(x: Any, source: Any, dim: int, index: int) -> Any:
    x = snapshot(x)
    x[at(dim, x.ndim, index)] = cast(source, x.dtype)
    return x


@moves("diagonal_scatter")
def _diagonal_scatter(x: Any, source: Any, offset: int = 0, first: int = 0, second: int = 1) -> Any:
    if not source.size:
        return x
    planes = np.moveaxis(x, (first, second), (-2, -1))
    rows, columns = count_up(planes.shape[-2], -2, 2), count_up(planes.shape[-1], -1, 2)
    # The diagonal has an element for each row that it meets.
    before = max(-offset, 0)
    by_row = _pad(source, [before, planes.shape[-2] - before - source.shape[-1]])
    merged = np.where(columns - rows == offset, cast(by_row, x.dtype)[..., None], planes)
    return np.moveaxis(merged, (-2, -1), (first, second))


@moves("diagonal_backward")
def _diagonal_backward(grad: Any, sizes: list[int], *place: int) -> Any:
    return _diagonal_scatter(full(sizes, 0, grad.dtype), grad, *place)


@moves("slice_backward")
def _slice_backward(grad: Any, sizes: list[int], dim: int, start: int, end: int, step: int) -> Any:
    return _slice_scatter(full(sizes, 0, grad.dtype), grad, dim, start, end, step)


@moves("select_backward")
def _select_backward(grad: Any, sizes: list[int], dim: int, index: int) -> Any:
    return _select_scatter(full(sizes, 0, grad.dtype), grad, dim, index)
