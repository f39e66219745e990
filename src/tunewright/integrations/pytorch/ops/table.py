"""The table of lowerings, and what their rows share.

A row takes its op's arguments, with traced arrays for tensors. One with a keyword `dtype` is given
the dtype that PyTorch computes the first result in. Its results are then cast to PyTorch's dtypes.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from tunewright.graph.tracing import emit
from tunewright.graph.tracing.registry import dispatch
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.operands import as_array, to_node
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer, pin
from tunewright.ir.dtypes import FLOAT32, DType, is_half

_F = TypeVar("_F", bound=Callable[..., Any])
_ABOUT_MEMORY = frozenset(
    {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
)


class Lowering(NamedTuple):
    function: Callable[..., Any]
    computes: bool
    """It is given float32 for halves, as PyTorch's own kernels compute in that."""
    takes_numbers: bool
    """Python numbers stay run-time values. For other rows they are compiled in."""
    accepts: Callable[[Any], bool] | None
    """Whether it covers this node of an FX graph, if it does not cover all."""
    takes_dtype: bool

    def apply(self, args: Sequence[Any], kwargs: dict[str, Any], dtype: DType | None) -> Any:
        given = [self._prepared(value) for value in args]
        options = {k: self._prepared(v) for k, v in kwargs.items() if k not in _ABOUT_MEMORY}
        if self.takes_dtype:
            options["dtype"] = dtype
        return self.function(*given, **options)

    def _prepared(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._prepared(item) for item in value]
        if type(value) is ArrayTracer:
            return widened(value) if self.computes else value
        return value if self.takes_numbers else pin(value)


LOWERINGS: dict[Any, Lowering] = {}


def overloads(names: str) -> list[Any]:
    """`add.Tensor` is that overload, and `relu` the default one. `prims::fma` is not ATen's."""
    return [_overload(name) for name in names.split()]


def _overload(name: str) -> Any:
    library, _, name = name.rpartition("::")
    op, _, which = name.partition(".")
    return getattr(getattr(getattr(torch.ops, library or "aten"), op), which or "default")


def lowers(
    names: str,
    *,
    computes: bool = True,
    takes_numbers: bool = False,
    accepts: Callable[[Any], bool] | None = None,
) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        takes_dtype = "dtype" in inspect.signature(function).parameters
        row = Lowering(function, computes, takes_numbers, accepts, takes_dtype)
        LOWERINGS.update(dict.fromkeys(overloads(names), row))
        return function

    return register


def wide(dtype: DType) -> DType:
    return FLOAT32 if is_half(dtype) else dtype


def widened(x: Any) -> Any:
    return cast(x, wide(x.dtype))


def cast(value: Any, dtype: DType) -> Any:
    """An array or a number as an array of the dtype. Integers wrap."""
    if type(value) is ArrayTracer:
        return value if value.dtype == dtype else fresh(emit.cast(value.node, dtype))
    if dtype.kind not in "biu":
        return fresh(to_node(value, dtype))
    if type(value) is NumberTracer:
        return cast(as_array(value), dtype)
    return fresh(emit.constant(np.asarray(value).astype(dtype)[()], dtype))


def snapshot(x: Any) -> Any:
    """The array's present values, which a later write to it leaves alone."""
    return fresh(x.node)


def full(shape: Sequence[int], value: Any, dtype: DType) -> Any:
    return fresh(emit.broadcast(cast(value, dtype).node, tuple(shape)))


def count_up(length: int, dim: int = 0, ndim: int = 1) -> Any:
    """The indices along one dimension, shaped to broadcast against an array of `ndim`."""
    indices = dispatch("np.arange", length) if length else full((0,), 0, np.dtype(np.int64))
    return as_array(indices).reshape(along(dim, ndim, length))


def along(dim: int, ndim: int, length: int = -1) -> list[int]:
    return [length if each == dim % ndim else 1 for each in range(ndim)]


def at(dim: int, ndim: int, index: Any) -> tuple[Any, ...]:
    """A subscript that applies the index to one dimension, and never gives a scalar."""
    return (*[slice(None)] * (dim % ndim), index, ...)


def axes_of(x: Any, dims: int | Sequence[int] | None) -> tuple[int, ...]:
    """No dimensions mean all, and a 0-d tensor takes 0 and -1."""
    dims = [dims] if isinstance(dims, int) else dims
    return tuple(dim % x.ndim for dim in dims) if dims and x.ndim else tuple(range(x.ndim))


def unary(op: str, x: Any) -> Any:
    """An op of the graph that NumPy has no name for."""
    return fresh(emit.pointwise(op, x.node))


def unwrapped(indices: Any, extent: int) -> Any:
    """Indices of which a negative one is out of range, as it is for most of ATen."""
    return np.where(indices < 0, extent, cast(indices, np.dtype(np.int64)))


def provided(holds: Any, value: Any) -> Any:
    """The value, by way of an index that is out of range wherever the condition fails."""
    return np.where(full((1,), True, holds.dtype)[cast(~holds, np.dtype(np.int64))], value, value)
