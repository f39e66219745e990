"""`@op`, and what it does in plain NumPy."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tunewright.graph.combiner import folded
from tunewright.graph.declared.checking import Checker
from tunewright.graph.declared.laws import Laws
from tunewright.ir.dtypes import DType
from tunewright.ir.liberties import FOLD_IN_RUNS
from tunewright.runtime.pickling import PickledAsFunction
from tunewright.support.obligations import Obligation

Binary = Callable[[Any, Any], Any]


class DeclaredOp(PickledAsFunction):
    def __init__(self, function: Binary, laws: Laws) -> None:
        function = getattr(function, "_traced_function", function)
        functools.update_wrapper(self, function, updated=())
        self._traced_function = function
        self._checker = Checker(function, laws)

    def __repr__(self) -> str:
        return f"<op {self._checker.name}>"

    def __reduce__(self) -> Any:
        return self._reduced(self._checker.laws)

    def __call__(self, a: Any, b: Any, /) -> Any:
        return self._traced_function(a, b)

    def check(self, dtype: Any) -> tuple[Obligation, ...]:
        """The evidence for each law on this dtype. A false law raises `ContractError`."""
        checker = self._checker
        return checker.checked(checker.closed_dtype(np.dtype(dtype))).obligations

    def reduce(self, array: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
        """Joins the elements along the axes, first to last. None stands for all the axes."""
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError(f"{self._checker.name} cannot reduce a masked array; fill it first")
        x = np.asarray(array)
        dtype = self._checker.closed_dtype(x.dtype)
        checked, axes = self._checker.checked(dtype), sorted_axes(axis, x.ndim)
        kept = tuple(n for d, n in enumerate(x.shape) if d not in axes)
        if length := math.prod(x.shape[d] for d in axes):
            terms = np.moveaxis(x, axes, range(len(axes))).reshape(length, *kept)
            regroups = FOLD_IN_RUNS.applies(checked.domain, self._checker.name)
            result = folded(self._checker.join, terms.astype(dtype, copy=False), regroups)
        else:
            result = np.full(kept, self._empty_result(dtype), dtype)
        return np.expand_dims(result, axes)[()] if keepdims else result[()]

    def _empty_result(self, dtype: DType) -> Any:
        if self._checker.laws.identity is None:
            raise ValueError(f"{self._checker.name} has no identity, so it cannot reduce nothing")
        return self._checker.identity(dtype)


def sorted_axes(axis: Any, rank: int) -> tuple[int, ...]:
    return tuple(range(rank) if axis is None else sorted(normalize_axis_tuple(axis, rank)))


@overload
def op(
    fn: Binary,
    *,
    associative: bool = False,
    commutative: bool = False,
    identity: Any = None,
    approximate: bool = False,
) -> DeclaredOp: ...
@overload
def op(
    *,
    associative: bool = False,
    commutative: bool = False,
    identity: Any = None,
    approximate: bool = False,
) -> Callable[[Binary], DeclaredOp]: ...
def op(
    fn: Binary | None = None,
    *,
    associative: bool = False,
    commutative: bool = False,
    identity: Any = None,
    approximate: bool = False,
) -> Any:
    """Declare an elementwise NumPy function of two operands as an op, which has a `reduce`.

    Its laws are checked for each dtype that it reduces, and decide how far `jit` may regroup the
    terms. With `approximate`, they need hold on floats only up to rounding.
    """
    laws = Laws(associative, commutative, identity, approximate)
    if fn is None:
        return functools.partial(DeclaredOp, laws=laws)
    return DeclaredOp(fn, laws)
