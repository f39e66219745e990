"""Those of SciPy's special functions that keep their accuracy as formulas.

`erfc` and `ndtr` are not among them: `1 - erf(x)` loses the tail.
"""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import numpy as np

from tunewright.graph.tracing.library.parts import traced
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import fresh
from tunewright.graph.tracing.stand_ins.operands import is_weak, operand, to_node


def _is_float(x: Any) -> bool:
    return x.dtype in (np.float32, np.float64) and bool(x.size)


@traces("scipy.special.softmax")
def _softmax(x: Any, axis: Any = None) -> Any:
    array = traced(x)
    powers = np.exp(array - array.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@traces("scipy.special.log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    array = traced(x)
    if not _is_float(array):
        return NotImplemented
    top = array.max(axis, keepdims=True)
    shifted = array - np.where(np.isfinite(top), top, 0)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@traces("scipy.special.logsumexp")
def _logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    x = traced(a)
    if not _is_float(x) or not x.shape:
        return NotImplemented
    # The largest terms are counted apart, so that small ones are not lost in a sum with 1.
    top = x.max(axis, keepdims=True)
    is_top = x == top
    ties = is_top.astype(x.dtype).sum(axis, keepdims=True)
    rest = np.where(is_top, 0, np.exp(x - top)).sum(axis, keepdims=True)
    total = np.log1p(rest + (ties - 1)) + top
    return total if keepdims else total.squeeze(axis).copy()[()]


def _in_loop_dtype(name: str, *inputs: Any) -> list[Any] | None:
    values = [operand(each) for each in inputs]
    kinds = (each.__class__ if is_weak(each) else each.dtype for each in values)
    dtype = getattr(sys.modules["scipy.special"], name).resolve_dtypes((*kinds, None))[-1]
    if dtype not in (np.float32, np.float64):
        return None
    return [fresh(to_node(each, dtype), c_order=False) for each in values]


@traces("scipy.special.logit")
def _logit(x: Any) -> Any:
    if (operands := _in_loop_dtype("logit", x)) is None:
        return NotImplemented
    (p,) = operands
    # Near one half the odds are near 1, whose rounding would swamp their logarithm.
    central = np.log1p((2 * p - 1) / (1 - p))
    return np.where(abs(p - 0.5) < 0.25, central, np.log(p / (1 - p)))[()]


def _times_logarithm(name: str, logarithm: np.ufunc, x: Any, y: Any) -> Any:
    if (operands := _in_loop_dtype(name, x, y)) is None:
        return NotImplemented
    factor, argument = operands
    return np.where((factor == 0) & ~np.isnan(argument), 0, factor * logarithm(argument))[()]


traces("scipy.special.xlogy")(partial(_times_logarithm, "xlogy", np.log))
traces("scipy.special.xlog1py")(partial(_times_logarithm, "xlog1py", np.log1p))
