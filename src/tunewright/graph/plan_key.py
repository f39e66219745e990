"""The key under which a plan's record is kept. Calls of one shape class share it."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tunewright.backends.protocol import Backend
from tunewright.graph.estimates import nodes_of
from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing import Trace
from tunewright.runtime.signature import ArrayGuard, DeviceGuard
from tunewright.runtime.size_classes import extent_class, fixed_stride
from tunewright.support.digest import digest

_NAME_A_SLOT = ("input", "number", "written")


def plan_key(trace: Trace, backend: Backend) -> str:
    numbers = {node: number for number, node in enumerate(nodes_of(trace))}
    graph = [
        (
            node.op,
            [numbers[operand] for operand in node.operands],
            _shape_class(node.shape),
            node.dtype.char,
            _attribute_class(node),
        )
        for node in numbers
    ]
    roots = (
        [numbers[node] for node in trace.outputs],
        [(slot, numbers[node]) for slot, node in trace.updates],
        [(c.source.name, [numbers[node] for node in c.operands.values()]) for c in trace.calls],
    )
    arrays = (guard for guard in trace.guards if isinstance(guard, ArrayGuard | DeviceGuard))
    layouts = [_layout_class(array) for array in (*arrays, *trace.captured)]
    capabilities = backend.name, backend.target, backend.identity(), repr(backend.planning)
    return digest(repr(graph), repr(roots), repr(layouts), *capabilities)


@lru_cache(maxsize=1024)
def _shape_class(shape: Shape) -> str:
    return " ".join(str(extent_class(extent, inner=False)) for extent in shape)


def _attribute_class(node: Node) -> object:
    if node.op in _NAME_A_SLOT:
        return node.attribute
    if node.op == "host":
        return str(node.attribute)
    if node.op == "power":  # Other constants change no code, and may come from the shape.
        exponent = node.operands[1]
        while exponent.op == "broadcast":
            exponent = exponent.operands[0]
        return str(exponent.attribute) if exponent.op == "constant" else None
    return _class_of(node.attribute)


def _class_of(value: object) -> object:
    if type(value) is tuple:
        return [_class_of(item) for item in value]
    if type(value) is int:
        return (
            extent_class(value, inner=False) if value >= 0 else -extent_class(-value, inner=False)
        )
    return value if type(value) is str else None


def _layout_class(array: Any) -> object:
    shape, strides = array.shape, array.strides
    long = (dimension for dimension, extent in enumerate(shape) if extent > 1)
    order = sorted(long, key=lambda dimension: abs(strides[dimension]))
    return array.dtype.name, [
        (
            dimension,
            extent_class(shape[dimension], inner=dimension == order[0] != order[-1]),
            fixed_stride(strides[dimension], array.dtype.itemsize, ()),
            strides[dimension] < 0,
        )
        for dimension in order
    ]
