"""Nodes that only arrange elements: the views of a node, and the indices that pick from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing import emit
from tunewright.ir.dtypes import INT64
from tunewright.runtime.views import ViewStep


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, extent in enumerate(shape) if extent != 1]


def with_shape(node: Node, shape: Shape) -> Node:
    return emit.reshape(node.operands[0] if node.op == "reshape" else node, shape)


def transposed(node: Node, order: Sequence[int]) -> Node:
    if list(order) == sorted(order):
        return node
    shape = tuple(node.shape[axis] for axis in order)
    return emit.node("transpose", [node], shape, node.dtype, tuple(order))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def counting(count: int) -> Node:
    return emit.node("iota", (), (count,), INT64)


def counting_along(shape: Shape, axis: int) -> Node:
    """Each element's index along one axis, ready to be broadcast to the shape."""
    return emit.reshape(counting(shape[axis]), (shape[axis], *[1] * (len(shape) - axis - 1)))


def stepped(start: Node | int, step: int, index: Node | None) -> Node:
    """`start + step * index`, where None stands for zero."""
    if index is None:
        return start if isinstance(start, Node) else emit.constant(start, INT64)
    scaled = index if step == 1 else emit.pointwise("multiply", index, step)
    return emit.pointwise("add", scaled, start) if start != 0 else scaled


def gathered(source: Node, indices: Mapping[int, Node], shape: Shape) -> Node:
    """Indexes some axes. The result has the indices' shape, followed by the other axes."""
    others = [axis for axis in range(len(source.shape)) if axis not in indices]
    result_shape = (*shape, *(source.shape[axis] for axis in others))
    if 0 in result_shape:
        return emit.full(result_shape, 0, source.dtype)
    operands = [transposed(source, [*indices, *others])]
    operands += [emit.broadcast(index, shape) for index in indices.values()]
    return emit.node("gather", operands, result_shape, source.dtype)


def view_node(node: Node, step: ViewStep) -> Node:
    if step.op == "reshape":
        return node if step.shape == node.shape else with_shape(node, step.shape)
    if step.op == "broadcast":
        return emit.broadcast(node, step.shape)
    if step.op == "shift":
        return _shifted(node, step)
    if step.op in ("real", "imag"):
        if node.op == "complex":
            return node.operands[step.op == "imag"]
        return emit.node(step.op, [node], node.shape, np.finfo(node.dtype).dtype)
    return emit.node(step.op, [node], step.shape, node.dtype, step.attribute)


def _shifted(node: Node, step: ViewStep) -> Node:
    axes = [axis for axis, _, _ in step.attribute]
    spread = [axis for axis in axes if step.shape[axis] != 1]
    shape = tuple(step.shape[axis] for axis in spread)
    indices = {
        axis: stepped(start, stride, counting_along(shape, spread.index(axis)))
        if axis in spread
        else start
        for axis, start, stride in step.attribute
    }
    order = [*spread, *(axis for axis in range(len(step.shape)) if axis not in axes)]
    return emit.reshape(transposed(gathered(node, indices, shape), inverse(order)), step.shape)
