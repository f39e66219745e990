"""Reductions, and the statistics made of them."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.calls.ufuncs import known_name, mask_node
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.operands import as_array, assigned, exact_result
from tunewright.graph.tracing.stand_ins.scalars import pin
from tunewright.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType, is_half, kind_of, part_dtype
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


def _identity(name: str, dtype: DType) -> float:
    return REDUCTIONS[name].identity(dtype if dtype.kind in "biu" else FLOAT32)


def reduce_node(name: str, x: Node, axes: Axes, *, keepdims: bool = False) -> Node:
    shape = tuple(extent for axis, extent in enumerate(x.shape) if axis not in axes)
    reduction = REDUCTIONS[name]
    if x.dtype.kind == "c" and name not in ("add", "multiply"):
        refuse(f"the {name} of complex numbers is not compiled")
    dtype = INT64 if reduction.locates else x.dtype
    if any(x.shape[axis] == 0 for axis in axes):
        node = emit.full(shape, _identity(name, dtype), dtype)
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
    where: Any = True,
) -> ArrayTracer:
    x, name = as_array(array), known_name(ufunc)
    axes = _lenient_axes(x, axis)
    loop = emit.supported(ufunc.reduce(np.ones(1, x.dtype), dtype=dtype).dtype)
    combine = op_for(name, kind_of(loop))
    if combine not in REDUCTIONS:
        refuse(f"np.{name}.reduce is not compiled")
    if initial is None:
        refuse("initial=None is not compiled")
    if initial is _UNSET and ufunc.identity is None and _count(x, axes) == 0:
        raise ValueError(f"{name} of no elements")
    # Halves are rounded once, after `initial` has joined them.
    terms = emit.cast(emit.cast(x.node, loop), FLOAT32 if is_half(loop) else loop)
    if mask := mask_node(where):
        if initial is _UNSET and ufunc.identity is None:
            raise ValueError(f"{name} has no identity, so `where` needs `initial`")
        neutral = _identity(combine, terms.dtype)
        terms = emit.pointwise("where", emit.broadcast(mask, x.shape), terms, neutral)
    node = reduce_node(combine, terms, axes, keepdims=_flag(keepdims))
    if initial is not _UNSET:
        first = emit.broadcast(assigned(initial, loop), ())
        node = emit.pointwise(combine, emit.cast(first, node.dtype), node)
    return exact_result(emit.cast(node, loop), [x], out)


def _accumulating(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _UNSET,
    where: Any = True,
) -> ArrayTracer:
    return _reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)


def _extreme(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = _UNSET,
    where: Any = True,
) -> ArrayTracer:
    return _reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _logical(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> ArrayTracer:
    return _reduce(ufunc, a, axis, BOOL, out, keepdims, where=where)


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


class _Sample(NamedTuple):
    """The elements that a statistic is taken over."""

    axes: Axes
    mask: Node | None

    def average(self, x: Node, ddof: float = 0, *, keepdims: bool) -> Node:
        terms = emit.pointwise("where", self.mask, x, 0) if self.mask else x
        total = reduce_node("add", terms, self.axes, keepdims=keepdims)
        if self.mask:
            counts = reduce_node("add", emit.cast(self.mask, INT64), self.axes, keepdims=keepdims)
            free = emit.pointwise("subtract", emit.cast(counts, _real(total.dtype)), ddof)
            divisor = emit.cast(emit.pointwise("maximum", free, 0), total.dtype)
            return emit.pointwise("divide", total, divisor)
        count = max(math.prod(x.shape[axis] for axis in self.axes) - ddof, 0)
        # NumPy divides in float64. That is the same as in float32 if the divisor is exact there.
        exact = float(_real(total.dtype).type(count)) == count
        dividend = total if exact else emit.cast(total, np.result_type(total.dtype, FLOAT64))
        return emit.cast(emit.pointwise("divide", dividend, count), total.dtype)


def _sample(x: ArrayTracer, axis: Any, where: Any) -> _Sample:
    mask = mask_node(where)
    return _Sample(_axes(x, axis), mask and emit.broadcast(mask, x.shape))


def _real(dtype: DType) -> DType:
    return part_dtype(dtype) if dtype.kind == "c" else dtype


def _statistic_dtype(x: ArrayTracer, dtype: Any) -> DType:
    if dtype is None:
        return x.dtype if kind_of(x.dtype) in "fc" else FLOAT64
    if kind_of(emit.supported(dtype)) not in "fc":
        refuse(f"a statistic in {np.dtype(dtype)} is not compiled")
    return emit.supported(dtype)


def _summands(x: ArrayTracer, dtype: DType) -> Node:
    """A statistic of halves is rounded only at the end."""
    return emit.cast(emit.cast(x.node, dtype), FLOAT32 if is_half(dtype) else dtype)


@traces("np.mean", "ndarray.mean")
def _mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> ArrayTracer:
    x = as_array(a)
    sample, target = _sample(x, axis, where), _statistic_dtype(x, dtype)
    node = sample.average(_summands(x, target), keepdims=_flag(keepdims))
    return exact_result(emit.cast(node, target), [x], out)


def _squared_size(x: Node) -> Node:
    if x.dtype.kind != "c":
        return emit.pointwise("multiply", x, x)
    parts = (emit.node(name, [x], x.shape, _real(x.dtype)) for name in ("real", "imag"))
    return emit.pointwise("add", *map(_squared_size, parts))


def _spread(
    root: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> ArrayTracer:
    x = as_array(a)
    sample, target = _sample(x, axis, where), _statistic_dtype(x, dtype)
    if dtype is not None and target.kind == "c":
        refuse("a variance is not compiled with a complex `dtype`")
    summed = _summands(x, target)
    wide = np.result_type(x.dtype, summed.dtype)
    mean = emit.cast(sample.average(summed, keepdims=True), wide)
    values = summed if summed.dtype == wide else emit.cast(x.node, wide)
    squares = _squared_size(emit.pointwise("subtract", values, mean))
    squares = emit.cast(squares, _real(summed.dtype))
    node = sample.average(squares, float(ddof), keepdims=_flag(keepdims))
    node = emit.pointwise("sqrt", node) if root else node
    return exact_result(emit.cast(node, _real(target)), [x], out)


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
