"""Makes graph nodes, each with the user's line, leaving out those that would change nothing.

Whatever computes with halves or complex numbers is handed to `wide`, which writes it in other ops.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tunewright.graph.nodes import ALIKE, KEPT, Node, Shape
from tunewright.graph.tracing.recording import current, refuse
from tunewright.ir.dtypes import COMPLEX64, COMPLEX128, DTYPES, DType, is_half, is_wide
from tunewright.ir.ops import POINTWISE

_CANONICAL = {dtype: dtype for dtype in (*DTYPES, COMPLEX64, COMPLEX128)}
_COMBINING = frozenset({"reduce", "scan", "matmul", "scatter"})
_common_shape = lru_cache(256)(np.broadcast_shapes)


def supported(dtype_like: Any) -> DType:
    dtype: DType = np.dtype(dtype_like)
    if is_half(dtype) and not dtype.metadata:
        return dtype
    if dtype not in _CANONICAL or dtype.metadata:
        refuse(f"the dtype {dtype} is not compiled")
    return _CANONICAL[dtype]


def node(
    op: str, operands: Sequence[Node], shape: Shape, dtype: DType, attribute: Any = None
) -> Node:
    if op in _COMBINING and is_wide(operands[0].dtype) and (op != "scatter" or attribute):
        from tunewright.graph.tracing import wide

        return wide.accumulate(op, operands, shape, dtype, attribute)
    recording = current()
    recording.count_steps()
    return Node(op, tuple(operands), shape, dtype, attribute, recording.location())


def constant(value: Any, dtype: DType) -> Node:
    return node("constant", (), (), dtype, dtype.type(value))


def full(shape: Shape, value: Any, dtype: DType) -> Node:
    return broadcast(constant(value, dtype), shape)


def cast(x: Node, dtype: DType) -> Node:
    if x.dtype == dtype:
        return x
    if is_wide(x.dtype) or is_wide(dtype):
        from tunewright.graph.tracing import wide

        return wide.convert(x, dtype)
    return node("cast", [x], x.shape, dtype)


def copy_alike(x: Node) -> Node:
    return node("copy", [x], x.shape, x.dtype, ALIKE)


def copy(x: Node) -> Node:
    return node("copy", [x], x.shape, x.dtype)


def kept(x: Node) -> Node:
    """A copy that nothing is fused across, for an algorithm that relies on its layout."""
    return node("copy", [x], x.shape, x.dtype, KEPT)


def broadcast(x: Node, shape: Shape) -> Node:
    if x.shape == shape:
        return x
    if x.shape and _common_shape(x.shape, shape) != shape:
        raise ValueError(f"cannot broadcast {x.shape} to {shape}")
    return node("broadcast", [x], shape, x.dtype)


def reshape(x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else node("reshape", [x], shape, x.dtype)


def pointwise(op: str, *operands: Node | float) -> Node:
    """Broadcasts the operands. A plain number takes the dtype of the last node among them."""
    given = [each for each in operands if isinstance(each, Node)]
    shapes = {each.shape for each in given}
    shape = shapes.pop() if len(shapes) == 1 else _common_shape(*shapes)
    nodes = [
        broadcast(each if isinstance(each, Node) else constant(each, given[-1].dtype), shape)
        for each in operands
    ]
    if is_wide(nodes[-1].dtype):
        from tunewright.graph.tracing import wide

        made = wide.apply(op, partial(pointwise, op), nodes)
        assert isinstance(made, Node)
        return made
    return node(op, nodes, shape, POINTWISE[op].result_dtype([each.dtype for each in nodes]))
