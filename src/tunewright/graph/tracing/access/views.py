"""Transposes, broadcasts and reshapes. NumPy itself checks each one, on an array with no data."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tunewright.graph.nodes import Shape
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.memory import dense_strides, long_strides
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.operands import as_array
from tunewright.graph.tracing.stand_ins.scalars import pin
from tunewright.runtime.views import ViewStep


def hollow(shape: Shape, dtype: Any = bool) -> Any:
    """An array of this shape that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def _on_hollow(name: str, shape: Shape, args: Any, kwargs: dict[str, Any]) -> Shape:
    owner, _, attribute = name.partition(".")
    function = getattr(np if owner == "np" else np.ndarray, attribute)
    if not callable(function):
        function = function.__get__
    options = {key: pin(value) for key, value in kwargs.items()}
    return tuple(function(hollow(shape), *pin(args), **options).shape)


def _permute(name: str, a: Any, /, *args: Any, **kwargs: Any) -> ArrayTracer:
    x = as_array(a)
    # With each extent equal to its axis, the result's shape is the permutation.
    order = _on_hollow(name, tuple(range(x.ndim)), args, kwargs)
    if x.is_scalar:
        return x
    if order == tuple(range(x.ndim)):
        return x.viewed()
    return x.viewed(ViewStep("transpose", tuple(x.shape[axis] for axis in order), order))


def _change_shape(name: str, a: Any, /, *args: Any, **kwargs: Any) -> ArrayTracer:
    x = as_array(a)
    if kwargs.get("order", "C") != "C" or "copy" in kwargs or (name == "np.reshape" and args[1:]):
        refuse(f"{name} is not compiled with an order or with `copy`")
    shape = _on_hollow(name, x.shape, args, kwargs)
    gives_itself = shape == x.shape and (x.is_scalar or name.endswith("squeeze"))
    return x if gives_itself else reshaped(x, shape)


def reshaped(x: ArrayTracer, shape: Shape) -> ArrayTracer:
    """A view where NumPy gives one, and otherwise a copy."""
    if shape == x.shape:
        return x.viewed()
    step = ViewStep("reshape", shape)
    same_extents = [n for n in shape if n != 1] == [n for n in x.shape if n != 1]
    if same_extents or step.strides(x.shape, x.known_strides) is not None:
        return x.viewed(step)
    return _copy_or_view(x, shape, c_order=x.known_strides is not None)


def _copy_or_view(x: ArrayTracer, shape: Shape, *, c_order: bool) -> ArrayTracer:
    made = fresh(emit.reshape(x.node, shape), c_order=c_order)
    if x.known_strides is None:
        made.buffer.may_alias(x.buffer)
    return made


def _is_contiguous(x: ArrayTracer) -> bool:
    if x.known_strides is None:
        return False
    dense = long_strides(x.shape, dense_strides(x.shape, x.itemsize))
    return x.size == 0 or long_strides(x.shape, x.known_strides) == dense


@traces("np.ravel", "ndarray.ravel")
def ravel(a: Any) -> ArrayTracer:
    x = as_array(a)
    if _is_contiguous(x):
        return reshaped(x, (x.size,))
    return _copy_or_view(x, (x.size,), c_order=True)


@traces("np.ascontiguousarray")
def _ascontiguousarray(a: Any) -> ArrayTracer:
    x = as_array(a)
    if not x.shape:
        return reshaped(x, (1,))
    return x if _is_contiguous(x) else _copy_or_view(x, x.shape, c_order=True)


@traces("ndarray.flatten")
def _flatten(x: ArrayTracer) -> ArrayTracer:
    return fresh(emit.reshape(x.node, (x.size,)))


@traces("np.broadcast_to")
def _broadcast_to(array: Any, shape: Any) -> ArrayTracer:
    x = as_array(array)
    return x.viewed(ViewStep("broadcast", np.broadcast_to(hollow(x.shape), pin(shape)).shape))


@traces("np.flip")
def _flip(m: Any, axis: Any = None) -> ArrayTracer:
    x = as_array(m)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(pin(axis), x.ndim)
    from tunewright.graph.tracing.access.indexing import getitem

    return getitem(x, tuple(slice(None, None, -1 if n in axes else 1) for n in range(x.ndim)))


for _name in (
    *("np.transpose", "np.swapaxes", "np.moveaxis", "np.rollaxis", "np.matrix_transpose"),
    *("ndarray.transpose", "ndarray.swapaxes", "ndarray.T", "ndarray.mT"),
):
    traces(_name)(partial(_permute, _name))
for _name in ("np.reshape", "np.squeeze", "np.expand_dims", "ndarray.reshape", "ndarray.squeeze"):
    traces(_name)(partial(_change_shape, _name))
