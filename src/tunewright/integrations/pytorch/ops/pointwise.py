"""Pointwise ops, with PyTorch's promotion: operands take the dtype that the op computes in."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch._inductor.inductor_prims  # Defines the fma that optimizers are captured with.

from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.numbers import example
from tunewright.integrations.pytorch.ops.table import cast, lowers, provided, unary, wide, widened
from tunewright.ir.dtypes import DType
from tunewright.runtime.residence.tensors import numpy_dtype

Formula = Callable[..., Any]
_ROOT_OF_HALF = math.sqrt(0.5)
_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _operand(value: Any, dtype: DType) -> Any:
    """A number keeps the precision that the op computes in, where a tensor is rounded first."""
    if value is None or isinstance(value, str):
        return value
    is_tensor = type(value) is ArrayTracer and value.ndim
    return widened(cast(value, dtype)) if is_tensor else cast(value, wide(dtype))


def pointwise(names: str, formula: Formula) -> None:
    """The formula's positional operands, numbers too, are arrays of the result's dtype."""

    @lowers(names, computes=False, takes_numbers=True)
    def row(*operands: Any, dtype: DType, **options: Any) -> Any:
        return formula(*(_operand(each, dtype) for each in operands), **options)


def _promoted(a: Any, b: Any) -> DType:
    def stand_in(value: Any) -> Any:
        if type(value) is not ArrayTracer:
            return example(value)
        return torch.empty((0,) if value.ndim else (), dtype=getattr(torch, value.dtype.name))

    dtype = numpy_dtype(torch.result_type(stand_in(a), stand_in(b)))
    assert dtype is not None
    return dtype


def _compare(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    dtype = _promoted(a, b)
    return ufunc(widened(cast(a, dtype)), widened(cast(b, dtype)))


def _scaled(x: Any, factor: Any) -> Any:
    return x if type(factor) is int and factor == 1 else x * cast(factor, x.dtype)


def _add(a: Any, b: Any, alpha: Any = 1) -> Any:
    return a + _scaled(b, alpha)


def _subtract(a: Any, b: Any, alpha: Any = 1) -> Any:
    return a - _scaled(b, alpha)


def _divisor(b: Any) -> Any:
    """PyTorch raises for an integer zero."""
    is_settled = b.dtype.kind == "f" or (b.node.op == "constant" and b.node.attribute)
    return b if is_settled else provided(b != 0, b)


def _divide(a: Any, b: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return a / b
    if rounding_mode == "floor":
        return a // _divisor(b)
    return np.trunc(a / b) if a.dtype.kind == "f" else (a - np.fmod(a, _divisor(b))) // b


def _clamp(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _lerp(start: Any, end: Any, weight: Any) -> Any:
    span = end - start
    return np.where(abs(weight) < 0.5, start + weight * span, end - span * (1 - weight))


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _gelu_argument(x: Any) -> Any:
    return _GELU_SCALE * (x + _GELU_CUBIC * (x * x * x))


def _gelu(x: Any, *, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(_gelu_argument(x)))
    return 0.5 * x * (1 + unary("erf", x * _ROOT_OF_HALF))


def _gelu_backward(grad: Any, x: Any, *, approximate: str = "none") -> Any:
    if approximate == "tanh":
        tanh = np.tanh(_gelu_argument(x))
        slope = _GELU_SCALE * (1 + 3 * _GELU_CUBIC * (x * x))
        return grad * 0.5 * (1 + tanh + x * (1 - tanh * tanh) * slope)
    density = np.exp(-0.5 * x * x) * (0.5 * _GELU_SCALE)
    return grad * (0.5 * (1 + unary("erf", x * _ROOT_OF_HALF)) + x * density)


_SAME_IN_NUMPY = (
    "abs acos acosh asin asinh atan atan2 atanh ceil cos cosh exp exp2 expm1 floor fmax fmin hypot"
    " log log10 log1p log2 logaddexp maximum minimum sin sinh sqrt tan tanh trunc"
)
_FORMULAS: dict[str, Formula] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    "add.Tensor add.Scalar": _add,
    "sub.Tensor sub.Scalar": _subtract,
    "rsub.Tensor rsub.Scalar": lambda a, b, alpha=1: _subtract(b, a, alpha),
    "mul.Tensor mul.Scalar": np.multiply,
    "div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode": _divide,
    "floor_divide": partial(_divide, rounding_mode="floor"),
    "prims::fma": lambda a, b, c: a * b + c,
    "addcmul": lambda x, a, b, value=1: x + _scaled(a, value) * b,
    "addcdiv": lambda x, a, b, value=1: x + _scaled(a, value) / b,
    "lerp.Scalar lerp.Tensor": _lerp,
    "neg": np.negative,
    "round": lambda x: np.rint(x) if x.dtype.kind == "f" else x,
    "sign sgn": lambda x: x if x.dtype == bool else cast(x > 0, x.dtype) - cast(x < 0, x.dtype),
    "copysign.Tensor copysign.Scalar": np.copysign,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": partial(unary, "erf"),
    "clamp clamp.Tensor clamp_min clamp_min.Tensor": _clamp,
    "clamp_max clamp_max.Tensor": np.minimum,
    "hardtanh": lambda x, low=-1, high=1: _clamp(x, low, high),
    "bitwise_and.Tensor bitwise_and.Scalar logical_and": np.bitwise_and,
    "bitwise_or.Tensor bitwise_or.Scalar logical_or": np.bitwise_or,
    "bitwise_xor.Tensor bitwise_xor.Scalar logical_xor": np.bitwise_xor,
    "bitwise_not logical_not": np.invert,
    "__lshift__.Tensor __lshift__.Scalar": np.left_shift,
    "__rshift__.Tensor __rshift__.Scalar": np.right_shift,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": sigmoid,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": _gelu,
    "gelu_backward": _gelu_backward,
    "threshold_backward": lambda grad, x, threshold: np.where(x <= threshold, 0, grad),
    "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
    "tanh_backward": lambda grad, y: grad * (1 - y * y),
}
for _names, _formula in _FORMULAS.items():
    pointwise(_names, _formula)

_COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
for _name, _ufunc in _COMPARISONS.items():
    _row = lowers(f"{_name}.Tensor {_name}.Scalar", computes=False, takes_numbers=True)
    _row(partial(_compare, _ufunc))

lowers("isnan")(lambda x: np.isnan(x))
lowers("isinf")(lambda x: np.isinf(x))
lowers("isposinf")(lambda x: np.isinf(x) & (x > 0))
lowers("isneginf")(lambda x: np.isinf(x) & (x < 0))


def _left_over(ufunc: np.ufunc, a: Any, b: Any, *, dtype: DType) -> Any:
    """Here even a number is rounded to a half first."""
    return ufunc(widened(cast(a, dtype)), _divisor(widened(cast(b, dtype))))


for _name in ("remainder", "fmod"):
    _row = lowers(f"{_name}.Tensor {_name}.Scalar", computes=False, takes_numbers=True)
    _row(partial(_left_over, getattr(np, _name)))


@lowers("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar", computes=False)
def _power(base: Any, exponent: Any, *, dtype: DType) -> Any:
    x = _operand(base, dtype)
    if type(exponent) is not ArrayTracer:
        return 1 / np.sqrt(x) if exponent == -0.5 else np.power(x, exponent)
    n = _operand(exponent, dtype)
    if dtype.kind != "i":
        return np.power(x, n)
    # NumPy raises for a negative power. In PyTorch it is 0, but for those of 1 and -1.
    return np.where((n < 0) & (abs(x) != 1), 0, np.power(x, np.where(n < 0, n & 1, n)))


@lowers("where.self", computes=False, takes_numbers=True)
def _where(condition: Any, a: Any, b: Any, *, dtype: DType) -> Any:
    return np.where(condition, cast(a, dtype), cast(b, dtype))


@lowers("masked_fill.Scalar masked_fill.Tensor", computes=False, takes_numbers=True)
def _masked_fill(x: Any, mask: Any, value: Any) -> Any:
    return np.where(mask, cast(value, x.dtype), x)
