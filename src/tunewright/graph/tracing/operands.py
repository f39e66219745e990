"""Turns whatever a NumPy function is given into nodes, and nodes into what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.memory import Buffer, in_c_order
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.scalars import NumberTracer, pin
from tunewright.graph.tracing.tape import fits
from tunewright.ir.dtypes import FLOAT64, INT64, DType


def is_weak(value: Any) -> bool:
    """A Python number, which takes the dtype of the array that it meets."""
    return value.__class__ is int or value.__class__ is float


def operand(value: Any) -> Any:
    """A weak number as it is, and anything else as an array."""
    return value if is_weak(value) else as_array(value)


def example(number: Any) -> Any:
    return number.tape_entry.example if type(number) is NumberTracer else number


def as_array(value: Any) -> ArrayTracer:
    kind = type(value)
    if kind is ArrayTracer:
        return value  # type: ignore[no-any-return]
    if kind is NumberTracer:
        dtype = {int: INT64, float: FLOAT64}.get(value.__class__) or emit.supported(value.dtype)
        return fresh(_number(value, dtype), is_scalar=True)
    if kind not in (np.ndarray, list, tuple, range, bool, int, float) and not issubclass(
        kind, np.generic
    ):
        refuse(f"an operand of type {value.__class__.__name__} is not compiled")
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
    return ArrayTracer(Buffer(node, captured=recording.captured[node][0]), strides)


def _same_contents(a: NDArray[Any], b: NDArray[Any]) -> bool:
    bits = f"u{a.itemsize}"
    return a.dtype == b.dtype and np.array_equal(a.view(bits), b.view(bits))


def captured_input(array: NDArray[Any], name: str) -> Node:
    node = emit.node("input", (), array.shape, emit.supported(array.dtype))
    current().captured[node] = (array, name)
    return node


def to_node(value: Any, dtype: DType) -> Node:
    """The value in this dtype. Raises OverflowError for a Python integer that does not fit."""
    if is_weak(value) and (dtype.kind == "f" or (dtype.kind in "iu" and value.__class__ is int)):
        return _number(value, dtype)
    node = as_array(value).node
    if node.op == "constant" and np.can_cast(node.dtype, dtype):
        return node if node.dtype == dtype else emit.constant(node.attribute, dtype)
    return emit.cast(node, dtype)


def assigned(value: Any, dtype: DType) -> Node:
    """The value as an assignment converts it: that checks scalars, where a cast would wrap."""
    if type(value) is ArrayTracer:
        if value.is_scalar and dtype.kind in "iu" and not np.can_cast(value.dtype, dtype):
            refuse(f"storing a {value.dtype} scalar as {dtype} is not compiled")
    elif not (is_weak(value) and dtype.kind == "f"):
        if type(value) in (list, tuple):
            refuse("assigning a sequence is not compiled")
        converted = np.empty(np.shape(pin(value)), dtype)
        converted[...] = pin(value)
        value = converted
    return to_node(value, dtype)


def _number(value: Any, dtype: DType) -> Node:
    if value.__class__ is int and not fits(example(value), dtype):
        raise OverflowError(f"the Python integer {example(value)} does not fit {dtype}")
    if type(value) is not NumberTracer or value.tape_entry.pinned:
        return emit.constant(example(value), dtype)
    node = emit.node("number", (), (), dtype)
    current().tape.number_nodes[node] = value.tape_entry
    return node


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
