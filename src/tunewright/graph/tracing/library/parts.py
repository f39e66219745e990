"""What the library's functions are built from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.registry import dispatch
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.operands import as_array
from tunewright.graph.tracing.stand_ins.scalars import pin
from tunewright.graph.tracing.stand_ins.values import value_of


def holds_array(value: Any) -> bool:
    kind = type(value)
    return kind is ArrayTracer or (kind in (list, tuple) and any(map(holds_array, value)))


def traced(value: Any) -> Any:
    """Any operand as a tracer, on which NumPy's own functions and operators can be used."""
    if type(value) in (list, tuple) and holds_array(value):
        return dispatch("library.__nested__", value)
    return as_array(value)


def as_ndarray(value: Any) -> Any:
    """As `traced`, but a scalar becomes a 0-d array."""
    x = traced(value)
    return x[...] if x.is_scalar else x


def fixed(value: Any, what: str) -> Any:
    """An argument that decides a shape, with plain values in place of all tracers."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(fixed(item, what) for item in value)
    if kind is ArrayTracer:
        return value_of(value, f"{what} depends on an array's values")[()]
    return pin(value)


def converted(x: Any, dtype: Any) -> Any:
    return x if x.dtype == dtype else x.astype(dtype)


def is_ordinary(dtype: Any) -> bool:
    """Whether its arithmetic is the processor's own: it is neither complex nor a half."""
    return bool(dtype.kind in "biu" or dtype in (np.float32, np.float64))


def replaced(shape: Shape, axis: int, *extents: int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def cut(x: Node, axis: int, start: int, length: int, step: int = 1) -> Node:
    if (start, length, step) == (0, x.shape[axis], 1):
        return x
    first = (start if length else 0, step if length > 1 else 1)
    window = tuple(first if n == axis else (0, 1) for n in range(len(x.shape)))
    return emit.node("slice", [x], replaced(x.shape, axis, length), x.dtype, window)


def joined(pieces: Sequence[Node], axis: int) -> Node:
    shape = replaced(pieces[0].shape, axis, sum(piece.shape[axis] for piece in pieces))
    filled = [piece for piece in pieces if piece.size]
    if not filled:
        return emit.full(shape, 0, pieces[0].dtype)
    if len(filled) == 1:
        return filled[0]
    return emit.node("concatenate", filled, shape, pieces[0].dtype, axis)


def unit_steps(rank: int, *axes: int) -> tuple[int, ...]:
    """For a `window`: one step along each of these axes."""
    return tuple(int(axis in axes) for axis in range(rank))
