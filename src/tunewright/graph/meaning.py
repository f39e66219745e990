"""What each op of a traced graph means, in NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tunewright.graph.nodes import Node, Shape
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.runtime.execute import convert


def evaluate(
    node: Node, operands: Sequence[Any], slots: Sequence[Any], precise: bool = False
) -> Any:
    """An array, or a `host` node's tuple. `precise` makes float sums in a higher precision."""
    if node.op == "host":
        return node.attribute(*operands)
    if node.op == "reduce":
        return np.asarray(_reduce(node, operands[0], precise))
    return np.asarray(_array(node, operands, slots))


def _array(node: Node, operands: Sequence[Any], slots: Sequence[Any]) -> Any:
    match node.op:
        case "input":
            return slots[node.attribute]
        case "number":
            return convert(slots[node.attribute], node.dtype)
        case "constant":
            return node.attribute
        case "iota":
            return np.arange(node.size, dtype=node.dtype)
        case "cast" | "copy":
            return operands[0].astype(node.dtype)
        case "scan":
            name, along = node.attribute
            return getattr(np, name).accumulate(operands[0], along, node.dtype)
        case "fold":
            combiner, along = node.attribute
            return combiner.in_numpy(np.moveaxis(operands[0], along, 0))
        case "matmul":
            return np.matmul(*operands)
        case "broadcast":
            return np.broadcast_to(operands[0], node.shape)
        case "transpose":
            return operands[0].transpose(node.attribute)
        case "reshape":
            return operands[0].reshape(node.shape)
        case "slice":
            return _sliced(operands[0], node.attribute, node.shape)
        case "window":
            strides = [int(np.dot(steps, operands[0].strides)) for steps in node.attribute]
            return as_strided(operands[0], node.shape, strides, writeable=False)
        case "concatenate":
            return np.concatenate(operands, node.attribute)
        case "update":
            updated = operands[0].copy()
            _sliced(updated, node.attribute, operands[1].shape)[...] = operands[1]
            return updated
        case "position":
            extent = node.attribute[0]
            return np.arange(extent)[operands[0]]
        case "gather":
            return operands[0][*operands[1:], ...]
        case "scatter":
            return _scattered(node.attribute, *operands)
        case "complex":
            joined = np.empty(node.shape, node.dtype)
            joined.real, joined.imag = operands
            return joined
        case "real" | "imag":
            return getattr(operands[0], node.op)
        case "part":
            return operands[0][node.attribute]
    return POINTWISE[node.op].meaning(*operands)


def _sliced(array: Any, window: Sequence[tuple[int, int]], shape: Shape) -> Any:
    onwards = array[*(slice(start, None, step) for start, step in window), ...]
    return onwards[*map(slice, shape), ...]


def _scattered(combine: str | None, base: Any, value: Any, *indices: Any) -> Any:
    changed = base.copy()
    if combine:
        getattr(np, combine).at(changed, indices, value)
    else:
        changed[indices] = value
    return changed


def _reduce(node: Node, terms: Any, precise: bool) -> Any:
    name, dropped = node.attribute
    if not REDUCTIONS[name].locates:
        wide = np.longdouble if precise and node.dtype.kind == "f" else node.dtype
        return getattr(np, name).reduce(terms, dropped, wide).astype(node.dtype)
    last = np.moveaxis(terms, dropped, range(-len(dropped), 0))
    rows = last.reshape(*node.shape, math.prod(terms.shape[d] for d in dropped))
    return getattr(np, name)(rows, axis=-1)
