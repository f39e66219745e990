"""Running sums, products and extremes."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tunewright.graph.tracing import emit
from tunewright.graph.tracing.library.missing import without_nan
from tunewright.graph.tracing.library.parts import is_ordinary, traced
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.operands import exact_result
from tunewright.graph.tracing.stand_ins.scalars import pin
from tunewright.ir.formulas import op_for
from tunewright.ir.ops import REDUCTIONS


@traces("ufunc.accumulate")
def _accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    x = traced(array)
    sample = np.ones((1,) * x.ndim, x.dtype)
    loop = emit.supported(ufunc.accumulate(sample, pin(axis), dtype).dtype)
    combine = op_for(ufunc.__name__, loop.kind)
    # NumPy rounds a half at each step, which no scan in float32 would match.
    sums_parts = loop.kind == "c" and combine == "add"
    is_known = combine in REDUCTIONS and getattr(np, ufunc.__name__, None) is ufunc
    if not (is_known and (is_ordinary(loop) or sums_parts)) or type(axis) is tuple:
        return NotImplemented
    along = normalize_axis_index(pin(axis) or 0, x.ndim)
    node = emit.cast(x.node, loop)
    if x.size and x.shape[along] > 1:
        node = emit.node("scan", [node], x.shape, loop, (combine, along))
    return exact_result(node, [x], out)


def _running(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    x = traced(a)
    if axis is None or not x.shape:
        x, axis = x.ravel(), 0 if axis is None else axis
    return _accumulate(ufunc, x, axis, dtype, out)


def _skipping_nan(
    ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, out: Any = None
) -> Any:
    return _running(ufunc, without_nan(traced(a), ufunc.identity), axis, dtype, out)


for _name, _ufunc in {"cumsum": np.add, "cumprod": np.multiply}.items():
    traces(f"np.{_name}", f"ndarray.{_name}")(partial(_running, _ufunc))
    traces(f"np.nan{_name}")(partial(_skipping_nan, _ufunc))
