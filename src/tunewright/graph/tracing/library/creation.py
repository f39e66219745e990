"""Arrays made from shapes and end points, with NumPy's values to the last bit."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.access.shaping import counting
from tunewright.graph.tracing.library.constants import table
from tunewright.graph.tracing.library.parts import fixed, holds_array, is_ordinary, traced
from tunewright.graph.tracing.recording import current
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.operands import common_dtype, example, operand, to_node
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer, is_number, pin, replay
from tunewright.ir.dtypes import FLOAT64, INT64
from tunewright.runtime.host_ops import all_fit, are_exact, range_length, step_underflows

_LONGEST_TABLE = 4096
"""Up to here, floats are stored in place of being computed, so a device needs no float64."""


def _count(length: int) -> Any:
    return fresh(counting(length))


def _rounded_product(a: Node, b: Node) -> Node:
    """A product that is not fused with the sum that follows it."""
    shape = np.broadcast_shapes(a.shape, b.shape)
    operands = [emit.broadcast(a, shape), emit.broadcast(b, shape)]
    return emit.node("multiply", operands, shape, a.dtype, "rounded")


def _with_element(node: Node, place: int, value: Node) -> Node:
    """The value at one place along the first axis."""
    places = emit.reshape(counting(node.shape[0]), (node.shape[0], *[1] * (len(node.shape) - 1)))
    return emit.pointwise("where", emit.pointwise("equal", places, place), value, node)


def _varies(*values: Any) -> bool:
    return any(type(each) is NumberTracer and not each.tape_entry.pinned for each in values)


@traces("np.arange")
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    given = [
        fixed(each, "the length of np.arange") if holds_array(each) else each
        for each in (start, stop, step)
    ]
    start, stop, step = given
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    ends = (start, stop, 1 if step is None else step)
    kinds = {each.__class__ for each in ends}
    if kinds <= {int, float, np.int64, np.float64} and replay(are_exact, *ends):
        natural = INT64 if kinds <= {int, np.int64} else FLOAT64
        target = natural if dtype is None else emit.supported(dtype)
        length = pin(replay(range_length, *ends))
        if natural == INT64 and target.kind in "iu" and _holds_range(target, ends):
            return fresh(emit.cast(_integer_range(start, ends[2], length), target))
        long_or_varying = length > _LONGEST_TABLE or (length > 2 and _varies(start, ends[2]))
        if target in (np.float32, np.float64) and long_or_varying:
            return fresh(_float_range(start, ends[2], length, target))
    return table(np.arange(*pin(ends), dtype=dtype))


def _holds_range(dtype: Any, ends: tuple[Any, ...]) -> bool:
    return bool(replay(all_fit, dtype, ends[0], ends[1], ends[0] + ends[2]))


def _integer_range(start: Any, step: Any, length: int) -> Node:
    node = counting(length)
    if _varies(step) or example(step) != 1:
        node = emit.pointwise("multiply", node, to_node(step, INT64))
    if _varies(start) or example(start) != 0:
        node = emit.pointwise("add", node, to_node(start, INT64))
    return node


def _float_range(start: Any, step: Any, length: int, dtype: Any) -> Node:
    """NumPy stores the first two elements, and goes on by their difference."""
    first, second = to_node(start, dtype), to_node(start + step, dtype)
    distance = emit.pointwise("subtract", second, first)
    node = emit.pointwise(
        "add", _rounded_product(emit.cast(counting(length), dtype), distance), first
    )
    return _with_element(_with_element(node, 0, first), 1, second)


@traces("np.linspace")
def _linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    length = operator.index(fixed(num, "the length of np.linspace"))
    has_arrays = holds_array([start, stop])
    ends = [operand(each) if is_number(each) else traced(each) for each in (start, stop)]
    working = common_dtype(*ends)
    working = FLOAT64 if working.kind in "biu" else working
    intervals = length - bool(endpoint)
    is_short = length <= _LONGEST_TABLE and not has_arrays and not _varies(start, stop)
    if is_short or intervals < 1 or not is_ordinary(working) or not all(map(_is_0d, ends)):
        if has_arrays:
            return NotImplemented
        options: Any = pin((endpoint, retstep, dtype, axis))
        made: Any = np.linspace(pin(start), pin(stop), length, *options)
        return (table(made[0]), made[1]) if retstep else table(made)
    np.linspace(0, 1, 2, dtype=dtype, axis=pin(axis))

    first, last = (to_node(each, working) for each in ends)
    places = emit.cast(counting(length), working)
    span = emit.pointwise("subtract", last, first)
    step = emit.pointwise("divide", span, intervals)
    offsets = _rounded_product(places, step)
    if has_arrays or replay(step_underflows, working, start, stop, intervals):
        scaled = _rounded_product(emit.pointwise("divide", places, intervals), span)
        offsets = emit.pointwise("where", emit.pointwise("equal", step, 0), scaled, offsets)
    node = emit.pointwise("add", offsets, first)
    node = _with_element(node, length - 1, last) if endpoint else node
    target = working if dtype is None else emit.supported(dtype)
    node = emit.pointwise("floor", node) if target.kind in "iu" else node
    values = fresh(emit.cast(node, target))
    return (values, fresh(step, is_scalar=True)) if retstep else values


def _is_0d(value: Any) -> bool:
    return type(value) is not ArrayTracer or not value.shape


def diagonal_numbers(rows: Any, columns: Any) -> Any:
    """For each element of a matrix, how far it is above the main diagonal."""
    rows, columns = (operator.index(fixed(each, "a shape")) for each in (rows, columns))
    if min(rows, columns) < 0:
        raise ValueError("negative dimensions are not allowed")
    return _count(columns) - _count(rows)[:, None]


def _whole(number: Any) -> Any:
    return number if number.__class__ is int else operator.index(fixed(number, "a diagonal"))


@traces("np.eye")
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return (diagonal_numbers(N, N if M is None else M) == _whole(k)).astype(np.dtype(dtype))


@traces("np.identity")
def _identity(n: Any, dtype: Any = None) -> Any:
    return _eye(n, dtype=dtype)


@traces("np.tri")
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return (diagonal_numbers(N, N if M is None else M) <= _whole(k)).astype(np.dtype(dtype))


def _along(values: Any, axis: int, rank: int) -> Any:
    return values.reshape([values.size if each == axis else 1 for each in range(rank)])


def _stacked_grid(axes: list[Any]) -> Any:
    return np.stack(np.broadcast_arrays(*axes))


@traces("np.indices")
def _indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    shape = tuple(map(operator.index, fixed(dimensions, "a shape")))
    if not shape or min(shape) < 0:
        return np.indices(shape, dtype, sparse)
    axes = [_along(arange(n, dtype=dtype), axis, len(shape)) for axis, n in enumerate(shape)]
    return tuple(axes) if sparse else _stacked_grid(axes)


@traces("np.meshgrid")
def _meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    kind: Any = type(np.meshgrid(0, copy=bool(copy), sparse=bool(sparse), indexing=indexing))
    places = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        places[:2] = 1, 0
    axes = [_along(traced(x), place, len(xi)) for x, place in zip(xi, places, strict=True)]
    axes = axes if sparse else list(np.broadcast_arrays(*axes))
    return kind(each.copy() if copy else each for each in axes)


def _grid_axes(key: Any) -> Any:
    """NumPy makes each axis. Only the grid that they span is left to be computed."""
    slices = key if type(key) is tuple else (key,)
    if not slices or any(type(each) is not slice for each in slices):
        raise TypeError("a grid is indexed by slices")
    plain = [slice(*fixed((s.start, s.stop, s.step), "a grid's bounds")) for s in slices]
    made: Any = np.ogrid[tuple(plain) if type(key) is tuple else plain[0]]
    current().traced_creation = True
    wrap: Any = table if current().traces_creation else np.asarray
    return type(made)(map(wrap, made)) if type(key) is tuple else wrap(made)


@traces("np.mgrid")
def _mgrid(key: Any) -> Any:
    axes = _grid_axes(key)
    return _stacked_grid(axes) if type(key) is tuple else axes


traces("np.ogrid")(_grid_axes)
