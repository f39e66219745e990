"""Ops that make a tensor from numbers."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from tunewright.integrations.pytorch.ops.table import cast, count_up, full, lowers
from tunewright.ir.dtypes import DType

makes = partial(lowers, computes=False)


def _filled(value: int, size: list[int], *, dtype: DType) -> Any:
    return full(size, value, dtype)


def _filled_like(value: int, x: Any, size: list[int] | None = None, *, dtype: DType) -> Any:
    return full(x.shape if size is None else size, value, dtype)


makes("zeros empty.memory_format")(partial(_filled, 0))
makes("ones")(partial(_filled, 1))
makes("zeros_like empty_like new_zeros new_empty zero")(partial(_filled_like, 0))
makes("ones_like new_ones")(partial(_filled_like, 1))


@makes("full")
def _full(size: list[int], value: Any, *, dtype: DType) -> Any:
    return full(size, value, dtype)


@makes("new_full")
def _new_full(x: Any, size: list[int], value: Any, *, dtype: DType) -> Any:
    return full(size, value, dtype)


@makes("full_like fill.Scalar fill.Tensor", takes_numbers=True)
def _full_like(x: Any, value: Any, *, dtype: DType) -> Any:
    return full(x.shape, value, dtype)


@makes("scalar_tensor prims::scalar_tensor", takes_numbers=True)
def _scalar(value: Any, *, dtype: DType) -> Any:
    return cast(value, dtype)


def _has_exact_steps(node: Any) -> bool:
    """Eager rounds fractions for an integer dtype in ways that differ from one to the next."""
    fractions = (each for each in node.args if isinstance(each, float) and not each.is_integer())
    return bool(node.meta["val"].is_floating_point()) or not any(fractions)


@makes("arange arange.start arange.start_step", accepts=_has_exact_steps)
def _arange(*bounds: Any, dtype: DType) -> Any:
    start, end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if all(isinstance(bound, int) for bound in bounds):
        return count_up(len(range(start, end, step))) * step + start
    steps = cast(count_up(math.ceil((end - start) / step)), np.dtype(np.float64))
    return steps * step + start


def _triangle(is_upper: bool, x: Any, diagonal: int = 0) -> Any:
    offsets = count_up(x.shape[-1], -1, 2) - count_up(x.shape[-2], -2, 2)
    return np.where(offsets >= diagonal if is_upper else offsets <= diagonal, x, cast(0, x.dtype))


makes("triu")(partial(_triangle, True))
makes("tril")(partial(_triangle, False))
