"""Short roads for what long loops mostly do: arithmetic on like arrays of floats, and slicing.

Each makes the very nodes that the general handler would, or gives None to leave the call to it.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing.memory import Buffer, dense_strides, in_c_order
from tunewright.graph.tracing.recording import Recording
from tunewright.graph.tracing.registry import QUICK
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.numbers import number_node
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer
from tunewright.ir.dtypes import FLOAT32, FLOAT64
from tunewright.runtime.views import Strides, ViewStep

_OPS = {
    ufunc: ufunc.__name__
    for ufunc in (np.add, np.subtract, np.multiply, np.divide, np.negative, np.sqrt, np.exp)
}
_is_plain_bound = frozenset({int, type(None)}).issuperset


def _arithmetic(recording: Recording, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    ufunc, *inputs = args
    like = inputs[0] if type(inputs[0]) is ArrayTracer else inputs[-1]
    if ufunc not in _OPS or type(like) is not ArrayTracer or like.selection:
        return None
    shape, dtype = like._node.shape, like._node.dtype
    if not shape or (dtype is not FLOAT64 and dtype is not FLOAT32):
        return None
    if kwargs and not (len(kwargs) == 1 and (kwargs.get("out") or (None,))[0] is like):
        return None
    for value in inputs:
        kind = type(value)
        if kind is ArrayTracer:
            if value.selection or value._node.shape != shape or value._node.dtype is not dtype:
                return None
        elif (value.__class__ if kind is NumberTracer else kind) not in (float, int):
            return None

    location, operands, layouts = recording.location(), [], []
    for value in inputs:
        if type(value) is ArrayTracer:
            operands.append(value.node)
            layouts.append(value.known_strides)
        else:
            number = number_node(value, dtype)
            operands.append(Node("broadcast", (number,), shape, dtype, None, location))
    recording.count_steps(1 + len(inputs) - len(layouts))
    node = Node(_OPS[ufunc], tuple(operands), shape, dtype, None, location)
    if kwargs:
        like.overwrite(node)
        return like
    return ArrayTracer(Buffer(node), _result_strides(shape, dtype.itemsize, *layouts))


@lru_cache(256)
def _result_strides(shape: Shape, itemsize: int, *layouts: Strides) -> Strides:
    is_known = all(in_c_order(shape, strides) for strides in layouts)
    return dense_strides(shape, itemsize) if is_known or sum(n > 1 for n in shape) < 2 else None


def _slicing(recording: Recording, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    x, index = args
    bounds: list[Any] = []
    for item in index if type(index) is tuple else (index,):
        if type(item) is not slice:
            return None
        bounds += item.start, item.stop, item.step
    if x.selection or not bounds or not _is_plain_bound(map(type, bounds)):
        return None
    base = x.node
    if (sliced := _sliced(base.shape, x.known_strides, *bounds)) is None:
        return None
    step, strides = sliced
    recording.count_steps()
    view = ArrayTracer(x.buffer, strides, (*(x.steps or ()), step))
    view._node = Node(
        "slice", (base,), step.shape, base.dtype, step.attribute, recording.location()
    )
    return view


@lru_cache(1024)
def _sliced(shape: Shape, strides: Strides, *bounds: Any) -> tuple[ViewStep, Strides] | None:
    """None for too many slices, and for those that leave nothing out."""
    items = [slice(*bounds[n : n + 3]) for n in range(0, len(bounds), 3)]
    if len(items) > len(shape):
        return None
    items += [slice(None)] * (len(shape) - len(items))
    windows = [range(extent)[item] for extent, item in zip(shape, items, strict=True)]
    window = tuple((w.start if w else 0, w.step if len(w) > 1 else 1) for w in windows)
    step = ViewStep("slice", tuple(map(len, windows)), window)
    return None if step.shape == shape else (step, step.strides(shape, strides))


QUICK.update({"ufunc.__call__": _arithmetic, "ndarray.__getitem__": _slicing})
