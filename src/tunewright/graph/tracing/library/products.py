"""Inner, outer, Kronecker and cross products, and convolutions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tunewright.graph.tracing import emit
from tunewright.graph.tracing.library.parts import as_ndarray, converted, traced
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import fresh
from tunewright.graph.tracing.stand_ins.operands import common_dtype
from tunewright.graph.tracing.stand_ins.scalars import pin

_MOST_UNROLLED_TAPS = 16


def _conjugated(x: Any) -> Any:
    return np.conjugate(x) if x.dtype.kind == "c" else x


@traces("np.inner")
def _inner(a: Any, b: Any, /) -> Any:
    x, y = traced(a), traced(b)
    return np.dot(x, y.mT if x.ndim and y.ndim > 1 else y)


@traces("ufunc.outer")
def _outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    if ufunc.signature:
        raise TypeError("outer is not allowed for a ufunc with a signature")
    x, y = traced(a), traced(b)
    return ufunc(x[(..., *[None] * y.ndim)], y, **options)


@traces("np.kron")
def _kron(a: Any, b: Any) -> Any:
    x, y = traced(a), traced(b)
    if not x.shape or not y.shape:
        return x * y
    rank = max(x.ndim, y.ndim)
    outer, inner = ((*[1] * (rank - each.ndim), *each.shape) for each in (x, y))
    left = x.reshape([n for extent in outer for n in (extent, 1)])
    right = y.reshape([n for extent in inner for n in (1, extent)])
    shape = tuple(m * n for m, n in zip(outer, inner, strict=True))
    return fresh(emit.reshape((left * right).node, shape), c_order=False)


@traces("np.cross")
def _cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = np.moveaxis(traced(a), axisa, -1), np.moveaxis(traced(b), axisb, -1)
    if x.shape[-1] != 3 or y.shape[-1] != 3:
        return NotImplemented
    components = [
        x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in ((1, 2), (2, 0), (0, 1))
    ]
    return np.moveaxis(np.stack(components, -1), -1, axisc)


@traces("np.convolve")
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    signal, taps = (np.atleast_1d(as_ndarray(each)) for each in (a, v))
    if len(taps) > len(signal):
        signal, taps = taps, signal
    return _slide(signal, taps[::-1], mode)


@traces("np.correlate")
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    signal, taps = traced(a), _conjugated(traced(v))
    if len(taps) <= len(signal):
        return _slide(signal, taps, mode)
    backwards = _slide(taps, signal, mode)
    return backwards if backwards is NotImplemented else backwards[::-1].copy()


def _slide(signal: Any, taps: Any, mode: Any) -> Any:
    """The sum of the products at each place of the taps, which are no longer than the signal."""
    if signal.ndim != 1 or taps.ndim != 1 or not taps.size:
        raise ValueError("both arrays must have one dimension, and must not be empty")
    dtype, count = common_dtype(signal, taps), taps.size
    overhang = {"valid": (0, 0), "same": (count // 2, (count - 1) // 2), "full": (count - 1,) * 2}
    if pin(mode) not in overhang:
        return NotImplemented
    before, after = overhang[mode]
    # NumPy sums halves in float32.
    working = np.dtype(np.float32) if dtype == np.float16 else dtype
    signal, taps = converted(signal, working), converted(taps, working)
    windows = sliding_window_view(signal, count)
    if count <= _MOST_UNROLLED_TAPS:
        middle = sum((windows[:, n] * taps[n] for n in range(1, count)), windows[:, 0] * taps[0])
    else:
        middle = windows @ taps
    head = [_overhanging(signal[: count - 1], taps, (before, 0))] if before else []
    tail = [_overhanging(signal[1 - count :], taps, (0, after))] if after else []
    return converted(np.concatenate([*head, middle, *tail]), dtype)


def _overhanging(end: Any, taps: Any, widths: tuple[int, int]) -> Any:
    """Padding is masked, since its zeros would make NaN of an infinite tap."""
    windows = sliding_window_view(np.pad(end, widths), taps.size)
    mask = sliding_window_view(traced(np.pad(np.ones(end.size, bool), widths)), taps.size)
    return np.where(mask, windows * taps, np.zeros((), taps.dtype)).sum(1, taps.dtype)
