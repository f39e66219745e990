"""Turns whatever a NumPy function is given into nodes, and nodes into what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.facts import known_bound
from tunewright.graph.tracing.memory import Buffer, in_c_order
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.registry import dispatch
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.numbers import example as example
from tunewright.graph.tracing.stand_ins.numbers import is_weak as is_weak
from tunewright.graph.tracing.stand_ins.numbers import number_dtype, number_node, takes_weakly
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer, pin, replay
from tunewright.ir.dtypes import DTYPES, DType
from tunewright.runtime.host_ops import converted_number


def operand(value: Any) -> Any:
    """A weak number as it is, and anything else as an array."""
    return value if is_weak(value) else as_array(value)


def as_array(value: Any) -> ArrayTracer:
    kind = type(value)
    if kind is ArrayTracer:
        return value  # type: ignore[no-any-return]
    if kind is NumberTracer:
        return fresh(number_node(value, number_dtype(value)), is_scalar=True)
    if kind not in (np.ndarray, list, tuple, range, bool, int, float, complex) and not issubclass(
        kind, np.generic
    ):
        refuse(f"an operand of type {value.__class__.__name__} is not compiled")
    if holds_array(value):
        return dispatch("library.__nested__", value)  # type: ignore[no-any-return]
    # A copy, since the function may go on to change the array that it made.
    array = np.array(pin(value))
    dtype = emit.supported(array.dtype)
    if array.ndim == 0:
        return fresh(emit.constant(array[()], dtype), is_scalar=kind is not np.ndarray)
    strides = value.strides if kind is np.ndarray else array.strides
    recording = current()
    node = recording.constants.get(id(value))
    if node is None or not _same_contents(recording.captured[node][0], array):
        node = recording.constants[id(value)] = captured_input(array, "constant")
    return ArrayTracer(
        Buffer(node, captured=recording.captured[node][0], is_constant=True), strides
    )


def made_here(array: Any) -> Any:
    """A new array of constants as a tracer, which traced values may be written to or index."""
    recording = current()
    if not (recording.traces_creation and array.ndim and array.size and array.dtype in DTYPES):
        return array
    recording.traced_creation = True
    node = recording.constants[id(array)] = captured_input(array, "constant")
    return ArrayTracer(Buffer(node), array.strides)


def holds_array(value: Any) -> bool:
    kind = type(value)
    return kind is ArrayTracer or (kind in (list, tuple) and any(map(holds_array, value)))


def _same_contents(a: NDArray[Any], b: NDArray[Any]) -> bool:
    bits = f"u{min(a.itemsize, 8)}"
    return a.dtype == b.dtype and np.array_equal(a[..., None].view(bits), b[..., None].view(bits))


def captured_input(array: NDArray[Any], name: str) -> Node:
    node = emit.node("input", (), array.shape, emit.supported(array.dtype))
    current().captured[node] = (array, name)
    return node


def to_node(value: Any, dtype: DType) -> Node:
    """The value in this dtype. Raises OverflowError for a Python integer that does not fit."""
    if takes_weakly(value, dtype):
        return number_node(value, dtype)
    node = as_array(value).node
    if node.op == "constant" and np.can_cast(node.dtype, dtype):
        return node if node.dtype == dtype else emit.constant(node.attribute, dtype)
    return emit.cast(node, dtype)


def assigned(value: Any, dtype: DType) -> Node:
    """The value as an assignment converts it: that checks scalars, where a cast would wrap."""
    if type(value) in (list, tuple) and _holds_tracer(value):
        return _assigned_sequence(value, dtype)
    if type(value) is ArrayTracer:
        if value.is_scalar and dtype.kind in "iu" and not _always_fits(value.node, dtype):
            refuse(f"storing a {value.dtype} scalar as {dtype} is not compiled")
    elif type(value) is NumberTracer and not takes_weakly(value, dtype):
        value = replay(converted_number, value, dtype) if dtype.kind in "iu" else value
        if is_weak(value) and value.__class__ is complex:
            raise TypeError(f"a complex number cannot be stored as {dtype}")
    elif not takes_weakly(value, dtype):
        if issubclass(type(value), np.ndarray) and type(value) is not np.ndarray:
            refuse(f"a value of type {type(value).__name__} is not compiled")
        converted = np.empty(np.shape(value), dtype)
        converted[...] = value
        value = converted
    return to_node(value, dtype)


def _always_fits(node: Node, dtype: DType) -> bool:
    if np.can_cast(node.dtype, dtype):
        return True
    return node.dtype.kind in "iu" and known_bound(node) <= np.iinfo(dtype).max + 1


def _holds_tracer(value: Any) -> bool:
    kind = type(value)
    if kind in (list, tuple):
        return any(map(_holds_tracer, value))
    return kind in (ArrayTracer, NumberTracer)


def _assigned_sequence(items: Sequence[Any], dtype: DType) -> Node:
    parts = [assigned(item, dtype) for item in items]
    if len({part.shape for part in parts}) > 1:
        raise ValueError("the items of a sequence differ in shape")
    shape = (len(parts), *parts[0].shape)
    if 0 in shape:
        return emit.full(shape, 0, dtype)
    rows = [emit.reshape(part, (1, *part.shape)) for part in parts]
    return emit.node("concatenate", rows, shape, dtype, 0) if rows[1:] else rows[0]


def fitted(value: Node, shape: Shape) -> Node:
    """An assignment broadcasts, and also drops spare leading axes of length 1."""
    spare = len(value.shape) - len(shape)
    if spare > 0 and set(value.shape[:spare]) == {1}:
        value = emit.reshape(value, value.shape[spare:])
    return emit.broadcast(value, shape)


def common_dtype(*values: Any) -> DType:
    """NumPy's promotion of operands."""
    kinds = (value.__class__() if is_weak(value) else value.dtype for value in values)
    return emit.supported(np.result_type(*kinds))


def all_in_c_order(values: Sequence[Any]) -> bool:
    arrays = (value for value in values if type(value) is ArrayTracer)
    return all(in_c_order(array.shape, array.known_strides) for array in arrays)


def result(node: Node, inputs: Sequence[Any], out: Any = None) -> ArrayTracer:
    """What a ufunc gives: `out` overwritten, or else a new array, or a scalar if it is 0-d."""
    if out is None:
        return fresh(node, c_order=all_in_c_order(inputs), is_scalar=not node.shape)
    target = writable(out)
    target.overwrite(node)
    return target


def exact_result(node: Node, inputs: Sequence[Any], out: Any) -> ArrayTracer:
    """As `result`, for functions whose `out` must be just like the result."""
    if type(out) is tuple:
        (out,) = out
    if out is not None and (writable(out).shape, out.dtype) != (node.shape, node.dtype):
        refuse("an `out` array of another shape or dtype than the result's is not compiled")
    return result(node, inputs, out)


def writable(out: Any) -> ArrayTracer:
    if type(out) is not ArrayTracer:
        refuse("a write to an array that was made from constants is not compiled")
    return out
