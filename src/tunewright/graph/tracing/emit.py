"""Makes graph nodes, each with the user's line, leaving out those that would change nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing.recording import current, refuse
from tunewright.ir.dtypes import DTYPES, DType
from tunewright.ir.ops import POINTWISE

_CANONICAL = {dtype: dtype for dtype in DTYPES}


def supported(dtype_like: Any) -> DType:
    dtype = np.dtype(dtype_like)
    if dtype not in _CANONICAL or dtype.metadata:
        refuse(f"the dtype {dtype} is not compiled")
    return _CANONICAL[dtype]


def node(
    op: str, operands: Sequence[Node], shape: Shape, dtype: DType, attribute: Any = None
) -> Node:
    recording = current()
    recording.count_steps()
    return Node(op, tuple(operands), shape, dtype, attribute, recording.location())


def constant(value: Any, dtype: DType) -> Node:
    return node("constant", (), (), dtype, dtype.type(value))


def full(shape: Shape, value: Any, dtype: DType) -> Node:
    return broadcast(constant(value, dtype), shape)


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else node("cast", [x], x.shape, dtype)


def copy(x: Node) -> Node:
    return node("copy", [x], x.shape, x.dtype)


def broadcast(x: Node, shape: Shape) -> Node:
    if x.shape == shape:
        return x
    if np.broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"cannot broadcast {x.shape} to {shape}")
    return node("broadcast", [x], shape, x.dtype)


def reshape(x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else node("reshape", [x], shape, x.dtype)


def pointwise(op: str, *operands: Node | float) -> Node:
    """Broadcasts the operands. A plain number takes the dtype of the last node among them."""
    given = [each for each in operands if isinstance(each, Node)]
    shapes = {each.shape for each in given}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    nodes = [
        broadcast(each if isinstance(each, Node) else constant(each, given[-1].dtype), shape)
        for each in operands
    ]
    return node(op, nodes, shape, POINTWISE[op].result_dtype([each.dtype for each in nodes]))
