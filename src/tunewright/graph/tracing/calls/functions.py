"""NumPy's other functions: selection, conversion, creation, and questions about shape and type."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit, library
from tunewright.graph.tracing.access.shaping import view_node
from tunewright.graph.tracing.access.views import hollow, reshaped
from tunewright.graph.tracing.calls.formulas import FORMULAS
from tunewright.graph.tracing.calls.ufuncs import call_ufunc
from tunewright.graph.tracing.memory import in_c_order
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.registry import dispatch, public_name, traces
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.numbers import example
from tunewright.graph.tracing.stand_ins.operands import (
    all_in_c_order,
    as_array,
    common_dtype,
    exact_result,
    holds_array,
    made_here,
    operand,
    to_node,
)
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer, is_number, pin, replay
from tunewright.ir.dtypes import BOOL, DType, is_half, is_wide, part_dtype
from tunewright.runtime.host_ops import fits
from tunewright.runtime.views import ViewStep

_QUESTIONS = ("shape", "ndim", "size", "result_type", "isscalar", "iscomplexobj", "isrealobj")
_CREATORS = frozenset({"np.zeros", "np.ones", "np.empty", "np.full"}) | library.CREATORS
_OF_NUMBERS = frozenset({"np.clip", "np.round", "np.around"})

_UNSET: Any = object()


def call_numpy(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Traces one of NumPy's pure functions, or runs it if it is given only constants."""
    name = public_name(function)
    if function.__name__ in _QUESTIONS or holds_array([*args, *kwargs.values()]):
        return dispatch(name, *args, **kwargs)
    if name in _CREATORS and current().traces_creation:
        current().traced_creation = True
        return dispatch(name, *args, **kwargs)
    if name in _OF_NUMBERS and not kwargs and all(map(is_number, args)):
        return replay(function, *args)
    made = function(*pin(args), **{key: pin(value) for key, value in kwargs.items()})
    is_literal = name in ("np.array", "np.asarray") and args and type(args[0]) in (list, tuple)
    return made_here(made) if is_literal else made


def _require_in_range(name: str, values: list[Any], dtype: DType) -> None:
    """What NumPy does here with a Python integer that does not fit depends on its version."""
    for value in values:
        if value.__class__ is int and dtype.kind in "iu" and not fits(example(value), dtype):
            replay(fits, value, dtype)
            refuse(f"{name} is not compiled with an integer beyond the range of {dtype}")


@traces("np.where")
def _where(condition: Any, /, *choices: Any) -> ArrayTracer:
    if len(choices) != 2:
        refuse("np.where of a condition alone is not compiled")
    test, values = as_array(condition), [operand(each) for each in choices]
    dtype = common_dtype(*values)
    _require_in_range("np.where", values, dtype)
    node = emit.pointwise("where", to_node(test, BOOL), *(to_node(v, dtype) for v in values))
    return fresh(node, c_order=all_in_c_order([test, *values]))


@traces("ndarray.clip")
def _clip(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    x = as_array(a)
    _require_in_range("np.clip", [min, max], x.dtype)
    if min is None and max is None:
        return call_ufunc(np.positive, x, out=(out,))
    if min is None or max is None:
        ufunc, bound = (np.minimum, max) if min is None else (np.maximum, min)
        return call_ufunc(ufunc, x, bound, out=(out,))
    values = [x, operand(min), operand(max)]
    dtype = common_dtype(*values)
    if is_half(dtype):  # ml_dtypes has no loop of its own for this.
        dtype = np.zeros(1, dtype).clip(0, 1).dtype
    node = FORMULAS["clip"](*(to_node(value, dtype) for value in values))
    assert isinstance(node, Node)
    return exact_result(node, values, out)


@traces("np.clip")
def _clip_function(
    a: Any, a_min: Any = _UNSET, a_max: Any = _UNSET, out: Any = None, **bounds: Any
) -> Any:
    if a_min is _UNSET and a_max is _UNSET and bounds.keys() <= {"min", "max"}:
        return _clip(a, out=out, **bounds)
    if bounds or a_min is _UNSET or a_max is _UNSET:
        refuse("np.clip is not compiled with these arguments")
    return _clip(a, a_min, a_max, out)


@traces("np.round", "np.around", "ndarray.round")
def _round(a: Any, decimals: Any = 0, out: Any = None) -> ArrayTracer:
    x, digits = as_array(a), operator.index(decimals)
    if is_wide(x.dtype) and not digits:
        return exact_result(emit.pointwise("rint", x.node), [x], out)
    if x.dtype.kind not in "iuf" or abs(digits) > 22 or (x.dtype.kind != "f" and digits < 0):
        refuse(f"rounding {x.dtype} to {digits} decimals is not compiled")
    if x.dtype.kind != "f":
        sample = np.zeros(1, x.dtype)
        if out is None and sample.round() is sample:
            return x
        if out is None:
            return _converted(x, x.dtype, is_scalar=x.is_scalar)
        return exact_result(x.node, [x], out)
    node = x.node
    there, back = ("multiply", "divide") if digits > 0 else ("divide", "multiply")
    node = emit.pointwise(there, node, 10.0 ** abs(digits)) if digits else node
    node = emit.pointwise("rint", node)
    node = emit.pointwise(back, node, 10.0 ** abs(digits)) if digits else node
    return exact_result(node, [x], out)


def _keeps_c_order(x: ArrayTracer) -> bool:
    return in_c_order(x.shape, x.known_strides, skip_broadcast=False)


def _copy_in_order_of(x: ArrayTracer, node: Node) -> Node:
    """A `copy` is in C order, so another order is a copy between two transposes."""
    strides = x.known_strides
    if strides is None:
        return emit.copy_alike(node)
    if _keeps_c_order(x):
        return emit.copy(node)
    order = tuple(sorted(range(x.ndim), key=lambda dimension: -abs(strides[dimension])))
    inside = ViewStep("transpose", tuple(x.shape[dimension] for dimension in order), order)
    back = ViewStep("transpose", x.shape, tuple(map(order.index, range(x.ndim))))
    return view_node(emit.copy(view_node(node, inside)), back)


def _converted(x: ArrayTracer, dtype: Any, *, is_scalar: bool = False) -> ArrayTracer:
    target = x.dtype if dtype is None else emit.supported(dtype)
    node = _copy_in_order_of(x, x.node) if target == x.dtype else emit.cast(x.node, target)
    return fresh(node, c_order=_keeps_c_order(x), is_scalar=is_scalar)


@traces("np.astype", "ndarray.astype")
def _astype(x: ArrayTracer, /, dtype: Any, *, copy: bool = True) -> ArrayTracer:
    target = emit.supported(dtype)
    return x if not copy and target == x.dtype else _converted(x, target, is_scalar=x.is_scalar)


@traces("ndarray.copy")
def _copy_method(x: ArrayTracer) -> ArrayTracer:
    return fresh(emit.copy(x.node), is_scalar=x.is_scalar)


@traces("np.copy")
def _copy(a: Any) -> ArrayTracer:
    return _converted(as_array(a), None)


@traces("np.array")
def _array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: Any = 0
) -> ArrayTracer:
    if ndmin:
        made = _array(object, dtype, copy=copy)
        return reshaped(made, (*[1] * (operator.index(ndmin) - made.ndim), *made.shape))
    if type(object) is not ArrayTracer and copy is not None and not copy:
        raise ValueError("a copy cannot be avoided")
    x = as_array(object)
    target = x.dtype if dtype is None else emit.supported(dtype)
    if not copy and not x.is_scalar and target == x.dtype:
        return x
    if copy is not None and not copy:
        raise ValueError("a copy cannot be avoided")
    if x.is_scalar and target.kind in "iu" and not np.can_cast(x.dtype, target):
        refuse(f"converting a {x.dtype} scalar to {target} is not compiled")
    return _converted(x, target)


@traces("np.asarray", "np.asanyarray")
def _asarray(a: Any, dtype: Any = None, *, copy: bool | None = None) -> ArrayTracer:
    return _array(a, dtype, copy=copy)


def call_scalar_type(scalar_type: type, x: ArrayTracer) -> ArrayTracer:
    """`np.float32(x)` and its kin."""
    converted = _array(x, scalar_type, copy=None)
    return converted if x.shape else fresh(converted.node, is_scalar=True)


@traces("ndarray.conj", "ndarray.conjugate")
def _conjugate(x: ArrayTracer) -> Any:
    return x if x.dtype.kind in "biuf" else call_ufunc(np.conjugate, x)


@traces("np.real", "ndarray.real")
def _real(val: Any) -> ArrayTracer:
    x = as_array(val)
    return _part("real", x) if x.dtype.kind == "c" else x


@traces("np.imag", "ndarray.imag")
def _imag(val: Any) -> ArrayTracer:
    x = as_array(val)
    if x.dtype.kind == "c":
        return _part("imag", x)
    zeros = fresh(emit.full(x.shape, 0, x.dtype), c_order=_keeps_c_order(x), is_scalar=x.is_scalar)
    return zeros if x.is_scalar else zeros.viewed(read_only=True)


def _part(name: str, z: ArrayTracer) -> ArrayTracer:
    view = z.viewed(ViewStep(name, z.shape))
    return fresh(view.node, is_scalar=True) if z.is_scalar else view


@traces("np.angle")
def _angle(z: Any, deg: Any = False) -> Any:
    x = as_array(z)
    if x.dtype.kind == "c":
        part = part_dtype(x.dtype)
        parts = (emit.node(name, [x.node], x.shape, part) for name in ("imag", "real"))
        angle = exact_result(emit.pointwise("arctan2", *parts), [x], None)
    else:
        angle = call_ufunc(np.arctan2, 0, x)
    return call_ufunc(np.multiply, angle, 180 / np.pi) if deg else angle


@traces("np.full")
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> ArrayTracer:
    target = as_array(fill_value).dtype if dtype is None else emit.supported(dtype)
    return fresh(emit.broadcast(to_node(fill_value, target), hollow(pin(shape)).shape))


@traces("np.full_like")
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> ArrayTracer:
    x = as_array(a)
    made = _full(
        x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype
    )
    if made.shape == x.shape and x.known_strides and not _keeps_c_order(x):
        return fresh(_copy_in_order_of(x, made.node), c_order=False)
    return fresh(made.node, c_order=_keeps_c_order(x))


def _filled(value: bool, shape: Any, dtype: Any = None) -> ArrayTracer:
    return _full(shape, value, np.dtype(dtype))


def _filled_like(value: bool, a: Any, dtype: Any = None, *, shape: Any = None) -> ArrayTracer:
    return _full_like(a, value, dtype, shape=shape)


def _ask(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Answers a question whose answer does not depend on values."""

    def without_values(value: Any) -> Any:
        if type(value) is ArrayTracer:
            return value.dtype.type() if value.is_scalar else hollow(value.shape, value.dtype)
        return example(value) if type(value) is NumberTracer and name != "size" else value

    return getattr(np, name)(*map(without_values, args), **kwargs)


def _unset(made: ArrayTracer) -> ArrayTracer:
    """It reads as zeros, but a kernel that writes it needs no fill first."""
    made.buffer.unset = made.buffer.node
    return made


def _empty(shape: Any, dtype: Any = None) -> ArrayTracer:
    return _unset(_filled(False, shape, dtype))


def _empty_like(a: Any, dtype: Any = None, *, shape: Any = None) -> ArrayTracer:
    return _unset(_filled_like(False, a, dtype, shape=shape))


traces("np.empty")(_empty)
traces("np.empty_like")(_empty_like)
for _name, _value in {"zeros": False, "ones": True}.items():
    traces(f"np.{_name}")(partial(_filled, _value))
    traces(f"np.{_name}_like")(partial(_filled_like, _value))
for _name in _QUESTIONS:
    traces(f"np.{_name}")(partial(_ask, _name))
