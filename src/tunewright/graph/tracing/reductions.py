"""Reductions, and the statistics made of them."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.arrays import ArrayTracer
from tunewright.graph.tracing.operands import as_array, assigned, exact_result
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.scalars import pin
from tunewright.graph.tracing.ufuncs import known_name
from tunewright.ir.dtypes import BOOL, FLOAT64, INT64
from tunewright.ir.formulas import op_for
from tunewright.ir.ops import REDUCTIONS

Axes = tuple[int, ...]
_UNSET: Any = object()


def _axes(x: ArrayTracer, axis: Any) -> Axes:
    if axis is None:
        return tuple(range(x.ndim))
    axis = pin(axis)
    for each in axis if type(axis) is tuple else (axis,):
        if isinstance(each, bool) or not isinstance(each, int | np.integer):
            raise TypeError("an axis must be an integer")
    return tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def _lenient_axes(x: ArrayTracer, axis: Any) -> Axes:
    """Ufuncs, unlike `mean`, let a 0-d array be reduced along its first or last axis."""
    return () if not x.shape and type(pin(axis)) is int and axis in (0, -1) else _axes(x, axis)


def _count(x: ArrayTracer, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _flag(keepdims: Any) -> bool:
    if type(pin(keepdims)) not in (bool, int):
        refuse("keepdims must be True or False to be compiled")
    return bool(keepdims)


def reduce_node(name: str, x: Node, axes: Axes, *, keepdims: bool = False) -> Node:
    shape = tuple(extent for axis, extent in enumerate(x.shape) if axis not in axes)
    reduction = REDUCTIONS[name]
    dtype = reduction.result_dtype(x.dtype)
    if any(x.shape[axis] == 0 for axis in axes):
        node = emit.full(shape, reduction.identity(dtype), dtype)
    elif axes:
        node = emit.node("reduce", [x], shape, dtype, (name, axes))
    else:
        node = emit.full(shape, 0, dtype) if reduction.locates else emit.copy(x)
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape))
    return emit.reshape(node, kept) if keepdims else node


@traces("ufunc.reduce")
def _reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _UNSET,
) -> ArrayTracer:
    x, name = as_array(array), known_name(ufunc)
    axes = _lenient_axes(x, axis)
    loop = emit.supported(ufunc.reduce(np.ones(1, x.dtype), dtype=dtype).dtype)
    combine = op_for(name, loop.kind)
    if combine not in REDUCTIONS:
        refuse(f"np.{name}.reduce is not compiled")
    if initial is None:
        refuse("initial=None is not compiled")
    if initial is _UNSET and ufunc.identity is None and _count(x, axes) == 0:
        raise ValueError(f"{name} of no elements")
    node = reduce_node(combine, emit.cast(x.node, loop), axes, keepdims=_flag(keepdims))
    if initial is not _UNSET:
        node = emit.pointwise(combine, emit.broadcast(assigned(initial, loop), ()), node)
    return exact_result(node, [x], out)


def _accumulating(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _UNSET,
) -> ArrayTracer:
    return _reduce(ufunc, a, axis, dtype, out, keepdims, initial)


def _extreme(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _UNSET,
) -> ArrayTracer:
    return _reduce(ufunc, a, axis, None, out, keepdims, initial)


def _logical(
    ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False
) -> ArrayTracer:
    return _reduce(ufunc, a, axis, BOOL, out, keepdims)


def _locate(
    name: str, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> ArrayTracer:
    x = as_array(a)
    if type(axis) is tuple:
        raise TypeError(f"{name} takes one axis")
    axes = _lenient_axes(x, axis)
    if _count(x, axes) == 0:
        raise ValueError(f"{name} of no elements")
    node = emit.cast(x.node, np.dtype(np.uint8)) if x.dtype == BOOL else x.node
    return exact_result(reduce_node(name, node, axes, keepdims=_flag(keepdims)), [], out)


@traces("np.count_nonzero")
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> ArrayTracer:
    x = as_array(a)
    if axis is None and not keepdims and not isinstance(np.count_nonzero(0), np.generic):
        refuse("np.count_nonzero gives a Python integer in this version of NumPy")
    ones = emit.cast(emit.cast(x.node, BOOL), INT64)
    node = reduce_node("add", ones, _lenient_axes(x, axis), keepdims=_flag(keepdims))
    return exact_result(node, [x], None)


def _sum_over(x: Node, axes: Axes, divisor: float, *, keepdims: bool) -> Node:
    total = reduce_node("add", x, axes, keepdims=keepdims)
    # NumPy divides in float64. That is the same as in float32 if the divisor is exact there.
    exact = total.dtype.kind == "f" and float(total.dtype.type(divisor)) == divisor
    quotient = emit.pointwise("divide", total if exact else emit.cast(total, FLOAT64), divisor)
    return emit.cast(quotient, total.dtype)


def _floating(x: ArrayTracer, dtype: Any) -> Node:
    if dtype is None:
        return x.node if x.dtype.kind == "f" else emit.cast(x.node, FLOAT64)
    if emit.supported(dtype).kind != "f":
        refuse(f"a statistic in {np.dtype(dtype)} is not compiled")
    return emit.cast(x.node, emit.supported(dtype))


@traces("np.mean", "ndarray.mean")
def _mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> ArrayTracer:
    x = as_array(a)
    axes = _axes(x, axis)
    node = _sum_over(_floating(x, dtype), axes, _count(x, axes), keepdims=_flag(keepdims))
    return exact_result(node, [x], out)


def _spread(
    root: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> ArrayTracer:
    x = as_array(a)
    axes, summed = _axes(x, axis), _floating(x, dtype)
    count, wide = _count(x, axes), np.result_type(x.dtype, summed.dtype)
    mean = emit.cast(_sum_over(summed, axes, count, keepdims=True), wide)
    values = summed if summed.dtype == wide else emit.cast(x.node, wide)
    deviation = emit.pointwise("subtract", values, mean)
    squares = emit.cast(emit.pointwise("multiply", deviation, deviation), summed.dtype)
    node = _sum_over(squares, axes, max(count - float(ddof), 0), keepdims=_flag(keepdims))
    return exact_result(emit.pointwise("sqrt", node) if root else node, [x], out)


for _name, _handler in {
    "sum": partial(_accumulating, np.add),
    "prod": partial(_accumulating, np.multiply),
    "max": partial(_extreme, np.maximum),
    "min": partial(_extreme, np.minimum),
    "any": partial(_logical, np.logical_or),
    "all": partial(_logical, np.logical_and),
    "argmax": partial(_locate, "argmax"),
    "argmin": partial(_locate, "argmin"),
    "var": partial(_spread, False),
    "std": partial(_spread, True),
}.items():
    traces(f"np.{_name}", f"ndarray.{_name}")(_handler)
traces("np.amax")(partial(_extreme, np.maximum))
traces("np.amin")(partial(_extreme, np.minimum))
