"""The key under which a plan's record is kept. Calls of one shape class share it."""

from __future__ import annotations

from array import array
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, cast

from tunewright.backends.protocol import Backend
from tunewright.graph.measuring.estimates import nodes_of
from tunewright.graph.nodes import Node
from tunewright.graph.tracing import Trace
from tunewright.runtime.signature import ArrayGuard, DeviceGuard
from tunewright.runtime.size_classes import extent_class, fixed_stride
from tunewright.support.digest import digest

_NAME_A_SLOT = ("input", "number", "written")


def plan_key(trace: Trace, backend: Backend) -> str:
    numbers = {node: number for number, node in enumerate(nodes_of(trace))}
    # Each kind of node is spelt out once, since a loop repeats a few of them many times.
    kinds: dict[Hashable, int] = {}
    graph = array("q")
    for node in numbers:
        kind = (
            node.op,
            len(node.operands),
            _class_of(node.shape),
            node.dtype,
            _attribute_class(node),
        )
        graph.append(kinds.setdefault(kind, len(kinds)))
        graph.extend(map(numbers.__getitem__, node.operands))
    roots = (
        [numbers[node] for node in trace.outputs],
        [(slot, numbers[node]) for slot, node in trace.updates],
        [(c.source.name, [numbers[node] for node in c.operands.values()]) for c in trace.calls],
    )
    arrays = (guard for guard in trace.guards if isinstance(guard, ArrayGuard | DeviceGuard))
    layouts = [_layout_class(each) for each in (*arrays, *trace.captured)]
    capabilities = backend.name, backend.target, backend.identity(), repr(backend.planning)
    return digest(repr(kinds), graph.tobytes(), repr(roots), repr(layouts), *capabilities)


def _attribute_class(node: Node) -> Hashable:
    if node.op in _NAME_A_SLOT:
        return cast(Hashable, node.attribute)
    if node.op == "host":
        return str(node.attribute)
    if node.op == "fold":
        return tuple(map(str, node.attribute))
    if node.op == "power":  # Other constants change no code, and may come from the shape.
        exponent = node.operands[1]
        while exponent.op == "broadcast":
            exponent = exponent.operands[0]
        return str(exponent.attribute) if exponent.op == "constant" else None
    return _class_of(node.attribute) if type(node.attribute) in (tuple, int, str) else None


@lru_cache(maxsize=4096, typed=True)
def _class_of(value: object) -> Hashable:
    if type(value) is tuple:
        return tuple(map(_class_of, value))
    if type(value) is int:
        return (
            extent_class(value, inner=False) if value >= 0 else -extent_class(-value, inner=False)
        )
    return value if type(value) is str else None


def _layout_class(layout: Any) -> object:
    shape, strides = layout.shape, layout.strides
    long = (dimension for dimension, extent in enumerate(shape) if extent > 1)
    order = sorted(long, key=lambda dimension: abs(strides[dimension]))
    return layout.dtype.char, [
        (
            dimension,
            extent_class(shape[dimension], inner=dimension == order[0] != order[-1]),
            fixed_stride(strides[dimension], layout.dtype.itemsize, ()),
            strides[dimension] < 0,
        )
        for dimension in order
    ]
