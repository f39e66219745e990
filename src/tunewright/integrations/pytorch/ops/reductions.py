"""Reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tunewright.integrations.pytorch.ops.table import axes_of, cast, lowers, widened
from tunewright.ir.dtypes import BOOL, DType

Dims = int | list[int] | None


def _total(
    reduce: Callable[..., Any], x: Any, dims: Dims = None, keepdim: bool = False, *, dtype: DType
) -> Any:
    terms = widened(cast(x, dtype))
    return reduce(terms, axes_of(x, dims), keepdims=keepdim)


def mean(x: Any, axes: tuple[int, ...], keepdims: bool = True) -> Any:
    return x.sum(axes, keepdims=keepdims) / math.prod(x.shape[axis] for axis in axes)


lowers("sum sum.dim_IntList", computes=False)(partial(_total, np.sum))
lowers("prod prod.dim_int", computes=False)(partial(_total, np.prod))
lowers("amax max", computes=False)(partial(_total, np.max))
lowers("amin min", computes=False)(partial(_total, np.min))


@lowers("mean mean.dim")
def _mean(x: Any, dims: Dims = None, keepdim: bool = False, *, dtype: DType) -> Any:
    return _total(mean, x, dims, keepdim, dtype=dtype)


def _logical(reduce: Callable[..., Any], x: Any, dims: Dims = None, keepdim: bool = False) -> Any:
    return reduce(cast(x, BOOL), () if dims == [] else axes_of(x, dims), keepdims=keepdim)


lowers("any any.dim any.dims")(partial(_logical, np.any))
lowers("all all.dim all.dims")(partial(_logical, np.all))


def _locate(find: Callable[..., Any], x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    return find(x, dim if x.ndim else None, keepdims=keepdim)


lowers("argmax")(partial(_locate, np.argmax))
lowers("argmin")(partial(_locate, np.argmin))


@lowers("max.dim")
def _max_and_place(x: Any, dim: int, keepdim: bool = False) -> tuple[Any, Any]:
    return x.max(axes_of(x, dim), keepdims=keepdim), _locate(np.argmax, x, dim, keepdim)


@lowers("min.dim")
def _min_and_place(x: Any, dim: int, keepdim: bool = False) -> tuple[Any, Any]:
    return x.min(axes_of(x, dim), keepdims=keepdim), _locate(np.argmin, x, dim, keepdim)


@lowers("var_mean.correction")
def _var_mean(
    x: Any, dims: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Any, Any]:
    axes = axes_of(x, dims)
    centre = mean(x, axes)
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    variance = np.square(x - centre).sum(axes, keepdims=keepdim) / max(freedom, 0)
    return variance, centre.reshape(variance.shape)


@lowers("var.correction")
def _var(x: Any, dims: Dims = None, **options: Any) -> Any:
    return _var_mean(x, dims, **options)[0]


@lowers("std.correction")
def _std(x: Any, dims: Dims = None, **options: Any) -> Any:
    return np.sqrt(_var(x, dims, **options))


def _scan(scan: Callable[..., Any], x: Any, dim: int, *, dtype: DType) -> Any:
    terms = widened(cast(x, dtype))
    return scan(terms, dim) if x.ndim else terms


lowers("cumsum", computes=False)(partial(_scan, np.cumsum))
lowers("cumprod", computes=False)(partial(_scan, np.cumprod))
