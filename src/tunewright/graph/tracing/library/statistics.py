"""Weighted means, covariances, ranges and norms."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tunewright.graph.tracing.hosted.host import expect
from tunewright.graph.tracing.library.parts import as_ndarray, converted, traced
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import fresh
from tunewright.graph.tracing.stand_ins.scalars import pin
from tunewright.graph.tracing.stand_ins.values import are_constants


@traces("np.ptp")
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    x = traced(a)
    return x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims)


def _checked(total: Any) -> Any:
    """A kernel cannot raise NumPy's error for weights that sum to zero."""
    is_nonzero: Any = np.all(total != 0)
    if are_constants([total]):
        passed = is_nonzero.node if is_nonzero else None
    else:
        passed = expect(is_nonzero.node, "weights may sum to zero")
    if passed is None:
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.where(fresh(passed), total, 0)[()]


@traces("np.average")
def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    x = traced(a)
    axes = None if axis is None else normalize_axis_tuple(pin(axis), x.ndim)
    if weights is None:
        mean = x.mean(axes, keepdims=keepdims)
        total = traced(mean.dtype.type(x.size / mean.size))
    else:
        w = traced(weights)
        if w.shape != x.shape:
            if axes is None or w.shape != tuple(x.shape[each] for each in axes):
                raise ValueError("the weights must have the array's shape, or that of its axes")
            spread = [extent if n in axes else 1 for n, extent in enumerate(x.shape)]
            w = w.transpose(np.argsort(axes).tolist()).reshape(spread)
        dtype = np.result_type(x.dtype, w.dtype, *["f8"] * (x.dtype.kind in "biu"))
        total = _checked(w.sum(axes, dtype, keepdims=keepdims))
        mean = np.multiply(x, w, dtype=dtype).sum(axes, keepdims=keepdims) / total
    if not returned:
        return mean
    return mean, total if total.shape == mean.shape else np.broadcast_to(total, mean.shape).copy()


@traces("np.cov")
def _cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    arrays = [as_ndarray(each) for each in (m, y) if each is not None]
    if any(each.ndim > 2 for each in arrays):
        raise ValueError("an array has more than 2 dimensions")
    target = np.dtype(dtype or np.result_type(*(each.dtype for each in arrays), np.float64))
    # Versions of NumPy differ on whether a single row is transposed.
    is_ambiguous = not rowvar and any(each.ndim == 2 and len(each) == 1 for each in arrays)
    if is_ambiguous or target.kind not in "fc" or not arrays[0].size:
        return NotImplemented
    rows = [np.atleast_2d(x if rowvar else x.T).astype(target) for x in arrays]
    samples = np.concatenate(rows)
    freedom = max(samples.shape[1] - (int(not bias) if ddof is None else operator.index(ddof)), 0)
    centred = samples - samples.mean(1, keepdims=True)
    scale = np.float64(1 / freedom if freedom else np.inf)
    return converted(centred @ centred.T.conj() * scale, target).squeeze()


@traces("np.corrcoef")
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    covariance = _cov(x, y, rowvar, dtype=dtype)
    if covariance is NotImplemented or covariance.dtype.kind == "c":
        return NotImplemented
    if not covariance.shape:
        return covariance / covariance
    deviations = np.sqrt(covariance.diagonal())
    return np.clip(covariance / deviations[:, None] / deviations, -1, 1)


def _inexact(x: Any) -> Any:
    return x if np.issubdtype(x.dtype, np.inexact) else x.astype(np.float64)


def _euclidean(x: Any, axes: Any, keepdims: Any) -> Any:
    squares = x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
    return np.sqrt(squares.sum(axes, keepdims=keepdims))


def _of_vectors(x: Any, order: Any, axes: Any, keepdims: Any) -> Any:
    if order is None or order == 2:
        return _euclidean(x, axes, keepdims)
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    sizes = abs(x)
    if order == 0:
        return (x != 0).astype(sizes.dtype).sum(axes, keepdims=keepdims)
    if order == 1:
        return sizes.sum(axes, keepdims=keepdims)
    if order in (np.inf, -np.inf):
        extreme = np.max if order > 0 else np.min
        return extreme(sizes, axes, keepdims=keepdims) if x.size else NotImplemented
    total = converted(sizes**order, sizes.dtype).sum(axes, keepdims=keepdims)
    return total ** np.reciprocal(order, dtype=total.dtype)


@traces("np.linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    array, order = _inexact(traced(x)), pin(ord)
    if axis is None and order is None:
        if array.dtype == np.float16:  # NumPy takes a dot product, which sums in float32.
            total = np.sqrt(np.vdot(array, array))
            return total.reshape((1,) * array.ndim) if keepdims else total
        return _euclidean(array, None, keepdims)
    if type(axis) is list:
        raise TypeError("'axis' must be None, an integer or a tuple of integers")
    axes = normalize_axis_tuple(range(array.ndim) if axis is None else pin(axis), array.ndim)
    if len(axes) == 1:
        return _of_vectors(array, order, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    if order in (None, "fro", "f"):
        return _euclidean(array, axes, keepdims)
    if order not in (1, -1, np.inf, -np.inf) or not array.size:
        return NotImplemented
    sums = abs(array).sum(axes[0] if abs(order) == 1 else axes[1], keepdims=True)
    return (np.max if order > 0 else np.min)(sums, axes, keepdims=keepdims)


@traces("np.linalg.vector_norm")
def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    array = _inexact(traced(x))
    axes = normalize_axis_tuple(range(array.ndim) if axis is None else pin(axis), array.ndim)
    return _of_vectors(array, pin(ord), axes, keepdims)


@traces("np.linalg.matrix_norm")
def _matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return _norm(x, ord, (-2, -1), keepdims)
