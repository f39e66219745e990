"""Sums and their kin at indices that may repeat: `np.add.at` and `np.bincount`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tunewright.graph.nodes import VIEWS, Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.access.indexing import picks
from tunewright.graph.tracing.access.subscripts import subscript
from tunewright.graph.tracing.facts import known_bound
from tunewright.graph.tracing.hosted.host import expect
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.registry import dispatch, traces
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.numbers import example
from tunewright.graph.tracing.stand_ins.operands import as_array, to_node, writable
from tunewright.graph.tracing.stand_ins.values import value_of
from tunewright.ir.dtypes import FLOAT64, INT64, UINT64, DType
from tunewright.ir.formulas import op_for
from tunewright.runtime.host_ops import all_below, fits

_COMBINING = (np.add, np.subtract, np.multiply, np.maximum, np.minimum)


@traces("ufunc.at")
def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    if ufunc not in _COMBINING or b is None:
        refuse(f"np.{ufunc.__name__}.at is not compiled")
    x = writable(a)
    x.require_writable()
    value, combine = _terms(ufunc, b, x.dtype), op_for(ufunc.__name__, x.dtype.kind)
    if ufunc is np.subtract:
        value, combine = emit.pointwise("negative", value), "add"
    parsed = subscript(x, indices)
    if parsed.arrays:
        picks(parsed).write(value, combine)
    else:
        view = parsed.view
        view.overwrite(emit.pointwise(combine, view.node, emit.broadcast(value, view.shape)))


def _terms(ufunc: np.ufunc, b: Any, dtype: DType) -> Node:
    """NumPy combines in the common dtype, and casts each result back. We must cast first."""
    given = as_array(b)
    common = ufunc.resolve_dtypes((dtype, given.dtype, None))[-1]
    wraps_alike = dtype.kind in "iu" and common.kind in "iu"
    if wraps_alike and ufunc in (np.maximum, np.minimum):
        wraps_alike = type(b) is int and fits(example(b), dtype)
    rounds_alike = dtype == np.float32 and common == FLOAT64
    if not (common == dtype or wraps_alike or rounds_alike):
        refuse(f"np.{ufunc.__name__}.at is not compiled for {given.dtype} into {dtype}")
    if given.node.op == "constant" and rounds_alike:
        return emit.constant(given.node.attribute, dtype)
    return to_node(b if rounds_alike else given, dtype)


@traces("np.bincount")
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> ArrayTracer:
    given, least = as_array(x), operator.index(minlength)
    if given.ndim != 1 or least < 0:
        raise ValueError("np.bincount takes one dimension, and no negative minlength")
    if not np.can_cast(given.dtype, INT64) or not given.size:
        refuse(f"np.bincount is not compiled for {given.size} labels of {given.dtype}")
    terms = emit.full(given.shape, 1, INT64) if weights is None else as_array(weights).node
    if terms.shape != given.shape:
        raise ValueError("the weights and the labels differ in shape")
    if weights is not None:
        if not np.can_cast(terms.dtype, FLOAT64):
            raise TypeError(f"weights of {terms.dtype} cannot safely be cast to float64")
        terms = emit.cast(terms, FLOAT64)
    labels, length = _bins(emit.cast(given.node, INT64), least)
    operands = [emit.full((length,), 0, terms.dtype), terms, labels]
    return fresh(emit.node("scatter", operands, (length,), terms.dtype, "add"))


def _bins(labels: Node, least: int) -> tuple[Node, int]:
    """Labels that are in range whatever happens, and the count of bins."""
    if known_bound(labels) <= least:
        return labels, least
    if least:
        within = emit.pointwise("minimum", emit.pointwise("maximum", labels, 0), least - 1)
        if _is_checked_before_the_call(labels, least):
            return within, least
        # With no part in common, neither the check nor the count stores anything for the other.
        is_within = fresh(emit.pointwise("less", emit.cast(labels, UINT64), least))
        reason = "np.bincount has a length that depends on values"
        if held := expect(dispatch("np.all", is_within).node, reason):
            return emit.pointwise("where", held, within, 0), least
    reason = "np.bincount without a minlength has a length that depends on values"
    extremes = [dispatch(name, fresh(labels)) for name in ("np.min", "np.max")]
    lowest, highest = map(int, value_of(as_array(extremes), reason))
    if lowest < 0:
        raise ValueError("np.bincount takes no negative labels")
    return labels, max(least, highest + 1)


def _is_checked_before_the_call(labels: Node, count: int) -> bool:
    """Once an array has been written, it is too late for the plan to find a guess wrong."""
    recording = current()
    arrays = (each for each in recording.arguments if type(each) is ArrayTracer)
    if recording.cutter or not any(array.buffer.is_written for array in arrays):
        return False
    while labels.op in (*VIEWS, "copy") or (labels.op == "cast" and labels.dtype == INT64):
        labels = labels.operands[0]
    if labels.op != "input" or labels in recording.captured:
        return False
    leaf = recording.tape.leaves[labels.attribute]
    return type(leaf.example) is np.ndarray and recording.tape.decide(all_below, leaf, count)
