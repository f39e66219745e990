"""Arrays that are made of pieces laid end to end."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.library.parts import (
    as_ndarray,
    converted,
    cut,
    fixed,
    holds_array,
    joined,
    replaced,
    traced,
)
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.operands import (
    all_in_c_order,
    common_dtype,
    exact_result,
    is_weak,
    to_node,
)
from tunewright.graph.tracing.stand_ins.scalars import is_number, pin


@traces("np.concatenate")
def _concatenate(
    arrays: Any,
    /,
    axis: Any = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    if axis is None and any(map(is_weak, arrays)):
        return NotImplemented
    pieces = [traced(each) for each in arrays]
    if axis is None:
        pieces, axis = [each.ravel() for each in pieces], 0
    if out is not None and dtype is not None:
        raise TypeError("concatenate takes `out` or `dtype`, but not both")
    samples = [np.empty(0, each.dtype) for each in pieces]
    wanted = dtype if out is None else out.dtype
    target = emit.supported(np.concatenate(samples, dtype=wanted, casting=casting).dtype)
    along = normalize_axis_index(pin(axis), pieces[0].ndim)
    if len({(each.ndim, replaced(each.shape, along)) for each in pieces}) > 1:
        raise ValueError("the arrays must match in all dimensions but the one that joins them")
    node = joined([to_node(each, target) for each in pieces], along)
    return exact_result(node, pieces, out)


@traces("np.append")
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    """Python's numbers count as arrays of their own default dtypes."""
    return _concatenate([as_ndarray(arr), as_ndarray(values)], axis)


@traces("library.__nested__")
def _nested(items: Any) -> ArrayTracer:
    """What `np.array` makes of nested sequences that hold arrays."""
    pieces = [traced(item) for item in items]
    if len({each.shape for each in pieces}) > 1:
        raise ValueError("the sequence has an inhomogeneous shape")
    dtype = common_dtype(*pieces)
    return fresh(joined([emit.reshape(to_node(x, dtype), (1, *x.shape)) for x in pieces], 0))


@traces("np.block")
def _block(arrays: Any) -> Any:
    def outline(item: Any) -> Any:
        if type(item) in (list, tuple):
            return type(item)(map(outline, item))
        return np.zeros((1,) * traced(item).ndim, traced(item).dtype)

    # NumPy checks the nesting, and chooses the rank and the dtype.
    sample = np.block(outline(arrays))

    def assembled(item: Any) -> tuple[Any, int]:
        """The item as one array, and the depth of its lists."""
        if type(item) is not list:
            x = converted(traced(item), sample.dtype)
            return x[(*[None] * (sample.ndim - x.ndim), ...)], 0
        pieces, depths = zip(*map(assembled, item), strict=True)
        return np.concatenate(pieces, -1 - depths[0]), depths[0] + 1

    return assembled(arrays)[0] if type(arrays) is list else NotImplemented


def _index_trick(name: str, key: Any) -> Any:
    items = key if type(key) is tuple else (key,)
    if not holds_array(items):
        return getattr(np, name)[pin(key)]
    if any(type(item) is str for item in items):
        refuse(f"np.{name} is not compiled with a directive")
    items = tuple(np.r_[pin(item)] if type(item) is slice else item for item in items)
    dtype = common_dtype(*(item if is_weak(item) else traced(item) for item in items))
    pieces = [
        fresh(to_node(x, dtype)) if is_weak(x) else converted(traced(x), dtype) for x in items
    ]
    if name == "r_":
        return np.concatenate([np.atleast_1d(each) for each in pieces])
    return np.concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in pieces], -1)


traces("np.r_")(partial(_index_trick, "r_"))
traces("np.c_")(partial(_index_trick, "c_"))


@traces("np.roll")
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    x = traced(a)
    if axis is None:
        return _roll(x.ravel(), shift, 0).reshape(x.shape)
    if holds_array(shift) or not x.shape:
        return NotImplemented
    axes = normalize_axis_tuple(pin(axis), x.ndim, allow_duplicate=True)
    pairs = np.broadcast(pin(shift), axes)
    if pairs.ndim > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    totals = [0] * x.ndim
    for distance, along in pairs:
        totals[along] += operator.index(distance)
    node = x.node
    for along, extent in enumerate(x.shape):
        if moved := totals[along] % (extent or 1):
            kept = extent - moved
            node = joined([cut(node, along, kept, moved), cut(node, along, 0, kept)], along)
    return fresh(node, c_order=all_in_c_order([x]) and 0 not in x.known_strides)


_PAD_OPTIONS = {
    "constant": {"constant_values"},
    "edge": set(),
    "wrap": set(),
    "reflect": {"reflect_type"},
    "symmetric": {"reflect_type"},
}


@traces("np.pad")
def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    x, widths = traced(array), np.asarray(fixed(pad_width, "the width of padding"))
    known = mode in _PAD_OPTIONS and options.keys() <= _PAD_OPTIONS[mode]
    is_even = options.get("reflect_type", "even") == "even"
    has_source = x.size or mode == "constant"
    if not (known and is_even and has_source) or widths.dtype.kind != "i":
        return NotImplemented
    if (widths < 0).any():
        raise ValueError("index can't contain negative values")
    fills = _fills(options.get("constant_values", 0), x) if mode == "constant" else []
    if fills is None:
        return NotImplemented
    node = x.node
    for axis, (before, after) in enumerate(np.broadcast_to(widths, (x.ndim, 2)).tolist()):
        extent = node.shape[axis]
        if mode in ("constant", "edge") or extent == 1:
            ends = fills[axis] if fills else [cut(node, axis, at, 1) for at in (0, extent - 1)]
            left, right = (
                [emit.broadcast(end, replaced(node.shape, axis, width))]
                for end, width in zip(ends, (before, after), strict=True)
            )
        else:
            left = _continuation(node, axis, mode, range(-before, 0))
            right = _continuation(node, axis, mode, range(extent, extent + after))
        node = joined([*left, node, *right], axis)
    return fresh(node, c_order=all_in_c_order([x]))


def _fills(values: Any, x: ArrayTracer) -> list[list[Node]] | None:
    """What goes before and after each axis."""
    is_single = is_number(values) or (type(values) is ArrayTracer and not values.shape)
    if is_single and x.dtype.kind == "f":
        return [[to_node(traced(values), x.dtype)] * 2] * x.ndim
    if holds_array(values):
        return None
    # The middle of each face of a padded single element holds that face's value.
    sample = np.pad(np.zeros((1,) * x.ndim, x.dtype), 1, constant_values=pin(values))
    middle = (1,) * x.ndim
    return [
        [emit.constant(sample[replaced(middle, axis, side)], x.dtype) for side in (0, 2)]
        for axis in range(x.ndim)
    ]


def _continuation(x: Node, axis: int, mode: str, places: range) -> list[Node]:
    """The pieces at these places of the array's periodic extension."""
    extent = x.shape[axis]
    run = extent - 1 if mode == "reflect" else extent
    pieces = []
    for lap in range(places.start // run, -(-places.stop // run)):
        first = max(places.start - lap * run, 0)
        length = min(places.stop - lap * run, run) - first
        if lap % 2 and mode != "wrap":
            pieces.append(cut(x, axis, extent - 1 - first, length, -1))
        else:
            pieces.append(cut(x, axis, first, length))
    return pieces
