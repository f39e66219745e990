"""The NumPy calls that take a selection as it is, with no need of its length."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.hosted.host import expect
from tunewright.graph.tracing.registry import HANDLERS, SHORTCUTS, dispatch
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.operands import as_array
from tunewright.graph.tracing.stand_ins.scalars import is_number, pin
from tunewright.graph.tracing.stand_ins.selections import Selection
from tunewright.ir.dtypes import FLOAT64, INT64, is_wide
from tunewright.ir.formulas import op_for
from tunewright.ir.ops import REDUCTIONS

_CONVERSIONS = frozenset({"ndarray.astype", "ndarray.copy", "ndarray.round", "np.round"})
_POINTWISE = {"np.where": 3, "np.clip": 3, "ndarray.clip": 3}
"""With the count of their operands."""
_COMBINED_BY = {
    **dict.fromkeys(("sum", "any", "count_nonzero", "mean", "var", "std"), "add"),
    **dict.fromkeys(("prod", "all"), "multiply"),
    **dict.fromkeys(("max", "amax"), "maximum"),
    **dict.fromkeys(("min", "amin"), "minimum"),
}


def _selection_in(value: Any) -> Selection | None:
    return value.selection if type(value) is ArrayTracer else None


def _shortcut(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name == "ndarray.__getitem__":
        return HANDLERS[name](*args) if _has_mask(args[1]) else NotImplemented
    if name == "ndarray.__setitem__" or not any(map(_selection_in, args)):
        return NotImplemented
    if name == "ufunc.__call__" and not args[0].signature and args[0].nout == 1:
        return _pointwise(name, args, range(1, len(args)), kwargs)
    if _POINTWISE.get(name) == len(args) and not kwargs:
        return _pointwise(name, args, range(len(args)), kwargs)
    if name in _CONVERSIONS and len(args) < 3 and not kwargs:
        return _pointwise(name, args, range(1), kwargs)
    owner, _, method = name.partition(".")
    if owner in ("np", "ndarray") and method in _COMBINED_BY and name in HANDLERS:
        is_plain = len(args) < 3 and kwargs.keys() <= {"axis", "ddof"}
        if is_plain and ("ddof" not in kwargs or method in ("var", "std")):
            return _reduced(method, *args, **kwargs)
    return NotImplemented


def _has_mask(index: Any) -> bool:
    for item in index if type(index) is tuple else (index,):
        if type(item) is ArrayTracer and item.dtype.kind == "b":
            return True
    return False


def _pointwise(name: str, args: tuple[Any, ...], places: range, kwargs: dict[str, Any]) -> Any:
    selections = list(filter(None, (_selection_in(args[place]) for place in places)))
    options = dict(kwargs)
    (out,) = options.pop("out", (None,))
    if not selections or options.keys() - {"dtype"}:
        return NotImplemented
    widest = max(selections, key=lambda each: each.ndim)
    if not all(map(widest.matches, selections)):
        return NotImplemented
    wholes = list(args)
    for place in places:
        if (whole := _whole(args[place], widest)) is NotImplemented:
            return NotImplemented
        wholes[place] = whole
    if out is None:
        return replace(widest, whole=dispatch(name, *wholes, **options).node).lazy()
    target = _selection_in(out)
    if target is None or target.ndim != widest.ndim or not widest.matches(target):
        return NotImplemented
    changed = dispatch(name, *wholes, **options, out=(fresh(target.whole),))
    out.selection = replace(target, whole=changed.node)
    return out


def _whole(value: Any, widest: Selection) -> Any:
    if selection := _selection_in(value):
        return fresh(selection.whole)
    if value is None or is_number(value) or value.__class__ is complex:
        return value
    node = as_array(value).node
    shape = widest.widened(node.shape)
    return NotImplemented if shape is None else fresh(emit.reshape(node, shape))


def _reduced(method: str, array: Any, axis: Any = None, ddof: Any = 0) -> Any:
    selection = _selection_in(array)
    if selection is None or is_wide(array.dtype):
        return NotImplemented
    is_count = method == "count_nonzero" and axis is None
    if is_count and not isinstance(np.count_nonzero(0), np.generic):
        return NotImplemented  # Older NumPy gives a Python integer, which no array stands in for.
    named = range(array.ndim) if axis is None else normalize_axis_tuple(pin(axis), array.ndim)
    extra = len(selection.mask.shape) - 1
    axes = tuple(each + extra * (each > selection.axis) for each in named if each != selection.axis)
    if selection.axis not in named:
        options = {"ddof": ddof} if method in ("var", "std") else {}
        whole = dispatch(f"np.{method}", fresh(selection.whole), axes, **options).node
        place = selection.axis - sum(each < selection.axis for each in named)
        return Selection(whole, selection.mask, place).lazy()
    across = (*axes, *selection.mask_axes)
    if method in ("mean", "var", "std"):
        copies = math.prod(selection.whole.shape[each] for each in axes)
        node = _statistic(method, selection, across, copies, ddof)
        return fresh(node, c_order=False, is_scalar=not node.shape)
    combine = _COMBINED_BY[method]
    reduction = REDUCTIONS[op_for(combine, array.dtype.kind)]
    identity = emit.constant(reduction.identity(array.dtype), array.dtype)
    filled = fresh(selection.where(selection.whole, identity), c_order=False)
    reduced = dispatch(f"np.{method}", filled, across)
    if combine in ("add", "multiply"):
        return reduced
    has_any = dispatch("np.any", fresh(selection.mask)).node
    if held := expect(has_any, f"np.{method} of a selection raises if it is empty"):
        node = emit.pointwise("where", held, reduced.node, identity)
        return fresh(node, c_order=False, is_scalar=not node.shape)
    raise ValueError(f"{method} of no elements")


def _statistic(
    method: str, selection: Selection, axes: tuple[int, ...], copies: int, ddof: Any
) -> Node:
    dtype = selection.whole.dtype if selection.whole.dtype.kind == "f" else FLOAT64
    count = emit.cast(dispatch("np.sum", fresh(emit.cast(selection.mask, INT64))).node, dtype)
    count = count if copies == 1 else emit.pointwise("multiply", count, copies)

    def mean(terms: Node, divisor: Node, *, keepdims: bool) -> Node:
        chosen = fresh(selection.where(terms, emit.constant(0, dtype)))
        total = dispatch("np.sum", chosen, axes, keepdims=keepdims).node
        return emit.pointwise("divide", total, divisor)

    values = emit.cast(selection.whole, dtype)
    if method == "mean":
        return mean(values, count, keepdims=False)
    deviation = emit.pointwise("subtract", values, mean(values, count, keepdims=True))
    freedom = emit.pointwise("maximum", emit.pointwise("subtract", count, float(ddof)), 0)
    variance = mean(emit.pointwise("multiply", deviation, deviation), freedom, keepdims=False)
    return emit.pointwise("sqrt", variance) if method == "std" else variance


SHORTCUTS.append(_shortcut)
