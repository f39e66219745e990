"""Matrix and vector products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.access.views import ravel, reshaped
from tunewright.graph.tracing.calls.reductions import reduce_node
from tunewright.graph.tracing.calls.ufuncs import call_ufunc
from tunewright.graph.tracing.memory import dense_strides, long_strides
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.operands import (
    as_array,
    common_dtype,
    exact_result,
    to_node,
    writable,
)
from tunewright.ir.dtypes import BOOL, DType


def _product(a: Node, b: Node) -> Node:
    """The product of two stacks of matrices."""
    (rows, inner), (other_inner, columns) = a.shape[-2:], b.shape[-2:]
    if inner != other_inner:
        raise ValueError(f"cannot multiply the shapes {a.shape} and {b.shape}")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if inner == 0:
        return emit.full((*batch, rows, columns), 0, a.dtype)
    if a.dtype == BOOL:
        left = emit.reshape(a, (*a.shape, 1))
        right = emit.reshape(b, (*b.shape[:-2], 1, inner, columns))
        both = emit.pointwise("bitwise_and", left, right)
        return reduce_node("bitwise_or", both, (len(batch) + 1,))
    operands = [emit.broadcast(each, (*batch, *each.shape[-2:])) for each in (a, b)]
    return emit.node("matmul", operands, (*batch, rows, columns), a.dtype)


def _multiply(
    x: ArrayTracer,
    y: ArrayTracer,
    vectors: tuple[bool, bool],
    out: Any,
    dtype: DType | None = None,
) -> ArrayTracer:
    """`vectors` says, of each operand, whether it holds vectors in place of matrices."""
    if x.ndim < 2 - vectors[0] or y.ndim < 2 - vectors[1]:
        raise ValueError("an operand of a product has too few dimensions")
    if dtype is None:  # Unlike `dot`, the ufuncs take bfloat16 to float32.
        dtype = emit.supported(np.matmul.resolve_dtypes((x.dtype, y.dtype, None))[-1])
    a, b = to_node(x, dtype), to_node(y, dtype)
    a = emit.reshape(a, (*a.shape[:-1], 1, a.shape[-1])) if vectors[0] else a
    b = emit.reshape(b, (*b.shape, 1)) if vectors[1] else b
    node = _product(a, b)
    core = (extent for extent, vector in zip(node.shape[-2:], vectors, strict=True) if not vector)
    batched = len(node.shape) > 2
    if out is not None and np.can_cast(dtype, writable(out).dtype, "same_kind"):
        node = emit.cast(node, out.dtype)
    return exact_result(emit.reshape(node, (*node.shape[:-2], *core)), [x, y] * batched, out)


def _conjugated(a: Any) -> ArrayTracer:
    x = as_array(a)
    return as_array(call_ufunc(np.conjugate, x)) if x.dtype.kind == "c" else x


@traces("np.matmul")
def _matmul(a: Any, b: Any, out: Any = None) -> ArrayTracer:
    x, y = as_array(a), as_array(b)
    if out is x and y.ndim < 2:
        refuse("a product with a vector, in place, is not compiled")
    return _multiply(x, y, (x.ndim == 1, y.ndim == 1), out)


@traces("np.matvec")
def _matvec(a: Any, b: Any, out: Any = None) -> ArrayTracer:
    return _multiply(as_array(a), as_array(b), (False, True), out)


@traces("np.vecmat")
def _vecmat(a: Any, b: Any, out: Any = None) -> ArrayTracer:
    return _multiply(_conjugated(a), as_array(b), (True, False), out)


@traces("np.vecdot")
def _vecdot(a: Any, b: Any, out: Any = None) -> ArrayTracer:
    return _multiply(_conjugated(a), as_array(b), (True, True), out)


@traces("np.dot", "ndarray.dot")
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    if out is not None:
        target = writable(out)
        dense = long_strides(target.shape, dense_strides(target.shape, target.itemsize))
        strides = target.known_strides
        if not target.shape or strides is None or long_strides(target.shape, strides) != dense:
            refuse("np.dot is compiled only with an `out` array that is known to be in C order")
        return exact_result(_dot(a, b).node, [], target)
    x, y = as_array(a), as_array(b)
    if not x.shape or not y.shape:
        return call_ufunc(np.multiply, x, y)
    dtype = common_dtype(x, y)
    if y.ndim <= 2:
        return exact_result(_multiply(x, y, (x.ndim == 1, y.ndim == 1), None, dtype).node, [], None)
    # Every row of the first meets every matrix of the second.
    rows = reshaped(x, (math.prod(x.shape[:-1]), *[1] * (y.ndim - 1), x.shape[-1]))
    shape = (*x.shape[:-1], *y.shape[:-2], y.shape[-1])
    product = _multiply(rows, y, (False, False), None, dtype)
    return exact_result(emit.reshape(product.node, shape), [], None)


@traces("np.vdot")
def _vdot(a: Any, b: Any, /) -> Any:
    return _dot(_conjugated(ravel(a)), ravel(b))


@traces("np.outer")
def _outer(a: Any, b: Any, out: Any = None) -> Any:
    x, y = ravel(a), ravel(b)
    return call_ufunc(np.multiply, reshaped(x, (x.size, 1)), y, out=(out,))
