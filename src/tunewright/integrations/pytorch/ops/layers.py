"""Products and softmax, forwards and backwards."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tunewright.integrations.pytorch.ops.table import (
    axes_of,
    cast,
    lowers,
    widened,
)
from tunewright.ir.dtypes import DType


@lowers("mm bmm mv dot")
def _product(a: Any, b: Any) -> Any:
    return a @ b


@lowers("addmm baddbmm addmv")
def _product_and_bias(bias: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    product = a @ b if alpha == 1 else cast(alpha, a.dtype) * (a @ b)
    if beta == 0:  # Even a NaN in the bias is then ignored.
        return product
    return product + (bias if beta == 1 else cast(beta, a.dtype) * bias)


def _shifted(x: Any, axes: tuple[int, ...]) -> Any:
    return x - x.max(axes, keepdims=True) if x.size else x


@lowers("_softmax")
def _softmax(x: Any, dim: int, half_to_float: bool = False) -> Any:
    powers = np.exp(_shifted(x, axes_of(x, dim)))
    return powers / powers.sum(axes_of(x, dim), keepdims=True)


@lowers("_safe_softmax")
def _safe_softmax(x: Any, dim: int, asked: Any = None, *, dtype: DType) -> Any:
    x = widened(cast(x, dtype)) if asked else x
    return np.where((x == -math.inf).all(axes_of(x, dim), keepdims=True), 0, _softmax(x, dim))


@lowers("_log_softmax")
def _log_softmax(x: Any, dim: int, half_to_float: bool) -> Any:
    shifted = _shifted(x, axes_of(x, dim))
    return shifted - np.log(np.exp(shifted).sum(axes_of(x, dim), keepdims=True))


@lowers("_softmax_backward_data")
def _softmax_backward(grad: Any, y: Any, dim: int, input_dtype: Any) -> Any:
    return y * (grad - (grad * y).sum(axes_of(y, dim), keepdims=True))


@lowers("_log_softmax_backward_data")
def _log_softmax_backward(grad: Any, y: Any, dim: int, input_dtype: Any) -> Any:
    return grad - np.exp(y) * grad.sum(axes_of(y, dim), keepdims=True)
