"""NumPy's functions that read or write at indices, or under a mask."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.access import aliasing
from tunewright.graph.tracing.access.indexing import getitem, setitem
from tunewright.graph.tracing.access.shaping import counting, counting_along, gathered
from tunewright.graph.tracing.facts import known_bound
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.numbers import is_weak
from tunewright.graph.tracing.stand_ins.operands import (
    as_array,
    assigned,
    common_dtype,
    exact_result,
    fitted,
    operand,
    to_node,
    writable,
)
from tunewright.graph.tracing.stand_ins.scalars import is_number, pin
from tunewright.ir.dtypes import BOOL, INT64
from tunewright.runtime.views import ViewStep


def _flat(x: ArrayTracer) -> ArrayTracer:
    return fresh(emit.reshape(x.node, (x.size,)))


def _integers(name: str, indices: Any, extent: int, mode: Any) -> Any:
    """The indices as a subscript, brought into range if the mode says so."""
    if mode not in ("raise", "wrap", "clip"):
        refuse(f"{name} is not compiled with mode={mode!r}")
    if mode == "raise" and is_number(indices) and indices.__class__ is int:
        return indices
    given = as_array(indices)
    if not np.can_cast(given.dtype, INT64):
        refuse(f"{name} is not compiled with indices of {given.dtype}")
    node = emit.cast(given.node, INT64)
    if mode != "raise" and not extent and node.size:
        raise IndexError(f"{name} of an empty axis")
    if mode == "wrap":
        node = emit.pointwise("remainder", node, extent)
    elif mode == "clip":
        node = emit.pointwise("minimum", emit.pointwise("maximum", node, 0), extent - 1)
    return fresh(node)


@traces("np.take", "ndarray.take")
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    x = as_array(a)
    if axis is None or not x.shape:
        x = _flat(x)
    along = 0 if axis is None else normalize_axis_index(operator.index(axis), x.ndim)
    chosen = _integers("np.take", indices, x.shape[along], mode)
    return exact_result(emit.copy(getitem(x, (*[slice(None)] * along, chosen)).node), [], out)


def _along(x: ArrayTracer, indices: Any, axis: int) -> tuple[ArrayTracer, ...]:
    given = as_array(indices)
    if given.dtype.kind not in "iu":
        raise IndexError("the indices must be integers")
    if given.ndim != x.ndim:
        raise ValueError("the indices must have as many dimensions as the array")
    along = normalize_axis_index(operator.index(axis), x.ndim)
    return tuple(given if n == along else fresh(counting_along(x.shape, n)) for n in range(x.ndim))


@traces("np.take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> ArrayTracer:
    x = _flat(as_array(arr)) if axis is None else as_array(arr)
    return getitem(x, _along(x, indices, 0 if axis is None else axis))


@traces("np.put_along_axis")
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        refuse("np.put_along_axis is not compiled with axis=None")
    setitem(writable(arr), _along(arr, indices, axis), values)


@traces("np.ix_")
def _ix(*sequences: Any) -> tuple[ArrayTracer, ...]:
    arrays = [as_array(each) for each in sequences]
    if any(a.ndim != 1 or a.dtype.kind not in "iu" or not a.size for a in arrays):
        refuse("np.ix_ is compiled only for sequences of integers")
    shapes = ((*[1] * n, a.size, *[1] * (len(arrays) - n - 1)) for n, a in enumerate(arrays))
    return tuple(a.viewed(ViewStep("reshape", s)) for a, s in zip(arrays, shapes, strict=True))


def _cycled(values: Node, shape: Shape) -> Node:
    """The values in C order, repeated or cut to fill the shape."""
    count, flat = int(np.prod(shape)), emit.reshape(values, (values.size,))
    if not values.size:
        refuse("a write of no values is not compiled")
    if values.size == 1:
        return emit.broadcast(emit.reshape(values, ()), shape)
    if values.size != count:
        flat = gathered(
            flat, {0: emit.pointwise("remainder", counting(count), flat.size)}, (count,)
        )
    return emit.reshape(values if values.size == count else flat, shape)


@traces("np.put", "ndarray.put")
def _put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    x = writable(a)
    chosen = _flat(as_array(_integers("np.put", ind, x.size, mode)))
    values = fresh(_cycled(assigned(v, x.dtype), chosen.shape))
    setitem(x.viewed(ViewStep("reshape", (x.size,))), chosen, values)


@traces("np.putmask")
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    x, test = writable(a), to_node(mask, BOOL)
    if test.size != x.size:
        raise ValueError("the mask and the array differ in size")
    if isinstance(values, np.ndarray) and not np.can_cast(values.dtype, x.dtype):
        raise TypeError(f"{values.dtype} cannot safely be cast to {x.dtype}")
    new = _cycled(assigned(values, x.dtype), x.shape)
    x.overwrite(emit.pointwise("where", emit.reshape(test, x.shape), new, x.node))


@traces("np.copyto")
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    x, value = writable(dst), operand(src)
    # NumPy itself rules on the cast, for Python's numbers too.
    sample = value.__class__() if is_weak(value) else np.empty(0, value.dtype)
    np.copyto(np.empty(0, x.dtype), sample, casting)
    aliasing.require_plain_copy(x, value)
    node = fitted(to_node(value, x.dtype), x.shape)
    if where is not True:
        mask = as_array(where)
        if mask.dtype != BOOL:
            refuse("a `where` that is not boolean is not compiled")
        aliasing.require_apart(x, mask)
        node = emit.pointwise("where", emit.broadcast(mask.node, x.shape), node, x.node)
    x.overwrite(node)


@traces("ndarray.fill")
def _fill(x: ArrayTracer, value: Any, /) -> None:
    node = assigned(value, x.dtype)
    if node.shape or x.is_scalar:
        refuse("ndarray.fill is compiled only for an array and a scalar")
    x.overwrite(node)


@traces("np.fill_diagonal")
def _fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    x = writable(a)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError("the array has no diagonal")
    if pin(wrap) and x.shape[0] > x.shape[1]:
        refuse("np.fill_diagonal is not compiled with wrap=True")
    aliasing.require_apart(x, val)
    diagonal = x.viewed(ViewStep("window", (min(x.shape),), ((1,) * x.ndim,), writable=True))
    diagonal.overwrite(_cycled(assigned(val, x.dtype), diagonal.shape))


@traces("np.choose", "ndarray.choose")
def _choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> ArrayTracer:
    values = [operand(each) for each in choices]
    if mode == "raise" and not known_bound(as_array(a).node) <= len(values):
        refuse("np.choose is compiled only with a mode, or indices that are certain to be in range")
    chosen, dtype = as_array(_integers("np.choose", a, len(values), mode)), common_dtype(*values)
    node = to_node(values[-1], dtype)
    for number, value in enumerate(values):
        is_chosen = emit.pointwise("equal", chosen.node, number)
        node = emit.pointwise("where", is_chosen, to_node(value, dtype), node)
    return exact_result(node, [chosen, *values], out)
