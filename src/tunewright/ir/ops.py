"""The op table: each op's type rule, NumPy meaning and algebraic laws, declared once.

A pointwise op that NumPy has bears the ufunc's name. Its operands share one dtype, since front ends
make promotion explicit with casts.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

import numpy as np

from tunewright.ir.dtypes import BOOL, INT64, DType


class Law(Flag):
    NONE = 0
    COMMUTATIVE = auto()
    ASSOCIATIVE = auto()
    """Exactly so, but for float sums and products, which may be regrouped all the same."""
    IDEMPOTENT = auto()


@dataclass(frozen=True)
class PointwiseOp:
    name: str
    arity: int
    kinds: str
    """The dtype kinds that it takes: b, i, u, f."""
    meaning: Callable[..., Any]
    cost: float = 1
    """Rough vector instructions an element, for cost models."""
    gives_bool: bool = False
    laws: Law = Law.NONE

    @property
    def is_elementary(self) -> bool:
        """Whether its float results are approximations, which may differ between back ends."""
        exact = self.name in ("floor_divide", "remainder", "fmod")
        return self.cost >= POINTWISE["exp"].cost and not exact

    def result_dtype(self, operands: Sequence[DType]) -> DType:
        """Raises TypeError if the op does not take these dtypes."""
        shared = operands[1:] if self.name == "where" else operands
        if (
            len(operands) != self.arity
            or any(dtype != shared[0] for dtype in shared)
            or shared[0].kind not in self.kinds
            or (self.name == "where" and operands[0] != BOOL)
        ):
            raise TypeError(f"{self.name} does not take ({', '.join(map(str, operands))})")
        return BOOL if self.gives_bool else shared[0]


def _ufuncs(names: str, kinds: str, **traits: Any) -> list[PointwiseOp]:
    ufuncs = {name: getattr(np, name) for name in names.split()}
    return [PointwiseOp(name, f.nin, kinds, f, **traits) for name, f in ufuncs.items()]


def _erf(x: Any) -> Any:
    return np.vectorize(math.erf, otypes=[np.float64])(x).astype(x.dtype)


def _ldexp(x: Any, exponent: Any) -> Any:
    return np.ldexp(x, np.clip(exponent, -(2**16), 2**16).astype(np.int32))


def _multiply_high(a: Any, b: Any) -> Any:
    wide = object if a.itemsize == 8 else np.uint64
    product = np.asarray(a).astype(wide) * np.asarray(b).astype(wide)
    return np.asarray(product >> 8 * a.itemsize, wide).astype(a.dtype)


_MONOID = Law.COMMUTATIVE | Law.ASSOCIATIVE
_LATTICE = _MONOID | Law.IDEMPOTENT

POINTWISE: dict[str, PointwiseOp] = {
    op.name: op
    for op in (
        *_ufuncs("add multiply", "iuf", laws=_MONOID),
        *_ufuncs("subtract negative absolute sign", "iuf"),
        # The upper half of the product of twice the width.
        PointwiseOp("multiply_high", 2, "u", _multiply_high, 4, laws=Law.COMMUTATIVE),
        PointwiseOp("fma", 3, "f", lambda a, b, c: a * b + c),
        *_ufuncs("divide sqrt", "f", cost=6),
        *_ufuncs("floor_divide remainder fmod", "iuf", cost=25),
        *_ufuncs("power", "iuf", cost=60),
        *_ufuncs("gcd", "iu", cost=60, laws=Law.COMMUTATIVE),
        *_ufuncs("maximum minimum", "iuf", cost=2, laws=_LATTICE),
        *_ufuncs("fmax fmin", "f", cost=2, laws=_LATTICE),
        *_ufuncs("bitwise_and bitwise_or", "biu", laws=_LATTICE),
        *_ufuncs("bitwise_xor", "biu", laws=_MONOID),
        *_ufuncs("invert", "biu"),
        *_ufuncs("left_shift right_shift", "iu", cost=2),
        PointwiseOp("bitwise_count", 1, "iu", lambda x: np.bitwise_count(x).astype(x.dtype), 6),
        *_ufuncs("equal not_equal", "biuf", gives_bool=True, laws=Law.COMMUTATIVE),
        *_ufuncs("less less_equal greater greater_equal", "biuf", gives_bool=True),
        *_ufuncs("isnan isinf isfinite signbit", "f", gives_bool=True),
        PointwiseOp("where", 3, "biuf", np.where),
        *_ufuncs("floor ceil trunc rint copysign", "f"),
        *_ufuncs("nextafter", "f", cost=8),
        # The exponent is a whole number held in the same float type.
        PointwiseOp("ldexp", 2, "f", _ldexp, 10),
        *_ufuncs("exp exp2 expm1 log log2 log10 log1p tanh", "f", cost=18),
        *_ufuncs("sin cos tan arcsin arccos arctan sinh cosh cbrt hypot", "f", cost=28),
        *_ufuncs("arctan2 arcsinh arccosh arctanh logaddexp logaddexp2", "f", cost=40),
        PointwiseOp("erf", 1, "f", _erf, 28),
    )
}


def _lowest(dtype: DType) -> float:
    return -math.inf if dtype.kind == "f" else np.iinfo(dtype).min


def _highest(dtype: DType) -> float:
    return math.inf if dtype.kind == "f" else np.iinfo(dtype).max


def _all_bits(dtype: DType) -> float:
    return _highest(dtype) if dtype.kind == "u" else -1


@dataclass(frozen=True)
class Reduction:
    name: str
    combine: str
    """The pointwise op that joins two elements, or that picks the element to be located."""
    identity: Callable[[DType], float]
    locates: bool = False
    """It gives the position of the first winner, counted in C order over the reduced axes."""

    def result_dtype(self, operand: DType) -> DType:
        POINTWISE[self.combine].result_dtype([operand, operand])
        return INT64 if self.locates else operand


REDUCTIONS: dict[str, Reduction] = {
    reduction.name: reduction
    for reduction in (
        Reduction("add", "add", lambda _: 0),
        Reduction("multiply", "multiply", lambda _: 1),
        Reduction("maximum", "maximum", _lowest),
        Reduction("minimum", "minimum", _highest),
        Reduction("fmax", "fmax", lambda _: math.nan),
        Reduction("fmin", "fmin", lambda _: math.nan),
        Reduction("bitwise_and", "bitwise_and", _all_bits),
        Reduction("bitwise_or", "bitwise_or", lambda _: 0),
        Reduction("bitwise_xor", "bitwise_xor", lambda _: 0),
        Reduction("argmax", "maximum", _lowest, locates=True),
        Reduction("argmin", "minimum", _highest, locates=True),
    )
}
