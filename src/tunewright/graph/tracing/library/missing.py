"""Reductions that skip NaN, and other ways of putting one value in the place of another."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tunewright.graph.tracing import emit
from tunewright.graph.tracing.library.parts import converted, traced
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import fresh
from tunewright.graph.tracing.stand_ins.operands import common_dtype, is_weak, to_node
from tunewright.graph.tracing.stand_ins.scalars import is_number


def _may_be_nan(x: Any) -> bool:
    return bool(np.issubdtype(x.dtype, np.inexact))


def without_nan(x: Any, filling: Any) -> Any:
    return np.where(np.isnan(x), x.dtype.type(filling), x) if _may_be_nan(x) else x


def _total(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
) -> Any:
    terms = without_nan(traced(a), ufunc.identity)
    return ufunc.reduce(terms, axis, dtype, out, keepdims=keepdims)


def _extreme(
    ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    return ufunc.reduce(traced(a), axis, None, out, keepdims=keepdims)


def _count(x: Any, axis: Any, keepdims: Any) -> Any:
    return (~np.isnan(x)).sum(axis, keepdims=keepdims)


def _quotient(total: Any, count: Any) -> Any:
    return converted(total / count, total.dtype)


@traces("np.nanmean")
def _nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    x = traced(a)
    if not _may_be_nan(x):
        return x.mean(axis, keepdims=keepdims)
    return _quotient(without_nan(x, 0).sum(axis, keepdims=keepdims), _count(x, axis, keepdims))


@traces("np.nanvar")
def _nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    x = traced(a)
    if not _may_be_nan(x):
        return x.var(axis, ddof=ddof, keepdims=keepdims)
    deviations = np.where(np.isnan(x), x.dtype.type(0), x - _nanmean(x, axis, keepdims=True))
    squares = (deviations * deviations.conj()).real
    freedom = _count(x, axis, keepdims) - ddof
    variance = _quotient(squares.sum(axis, keepdims=keepdims), freedom)
    return np.where(freedom > 0, variance, np.nan)[()]


@traces("np.nanstd")
def _nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(_nanvar(a, axis, ddof=ddof, keepdims=keepdims))


traces("np.nansum")(partial(_total, np.add))
traces("np.nanprod")(partial(_total, np.multiply))
traces("np.nanmax")(partial(_extreme, np.fmax))
traces("np.nanmin")(partial(_extreme, np.fmin))


@traces("np.nan_to_num")
def _nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    array = traced(x)
    if not all(each is None or is_number(each) for each in (nan, posinf, neginf)):
        refuse("np.nan_to_num is not compiled with arrays as replacements")

    def finite(part: Any) -> Any:
        limits = np.finfo(part.dtype)
        high = limits.max if posinf is None else posinf
        low = limits.min if neginf is None else neginf
        cleaned = part
        for found, value in ((np.isnan(part), nan), (part == np.inf, high), (part == -np.inf, low)):
            cleaned = np.where(found, fresh(to_node(value, part.dtype)), cleaned)
        return cleaned

    made: Any
    if array.dtype.kind == "c":
        parts = [finite(array.real).node, finite(array.imag).node]
        made = fresh(emit.node("complex", parts, array.shape, array.dtype), c_order=False)
    else:
        made = finite(array) if _may_be_nan(array) else np.copy(array)
    if not copy and not array.is_scalar:
        if _may_be_nan(array):
            array[...] = made
        made = array
    return made if made.shape else made[()]


@traces("np.select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions = [traced(each) for each in condlist]
    choices = [each if is_weak(each) else traced(each) for each in (*choicelist, default)]
    if not conditions or len(conditions) != len(choices) - 1:
        raise ValueError("there must be one choice for each condition, and at least one")
    if any(each.dtype != bool for each in conditions):
        raise TypeError("each condition must be an array of bools")
    dtype = common_dtype(*choices)
    chosen: Any
    *cases, chosen = (fresh(to_node(each, dtype)) for each in choices)
    for condition, case in reversed(list(zip(conditions, cases, strict=True))):
        chosen = np.where(condition, case, chosen)
    return fresh(chosen.node)
