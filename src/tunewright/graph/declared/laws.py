"""The laws that a user may declare, and their trial on edge and random values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.graph.combiner import Join
from tunewright.ir.contracts import Contract
from tunewright.ir.dtypes import DType, is_half, kind_of

_RANDOM_TRIALS = 4096
_ROUNDINGS = 64
"""By how many an approximate law may miss, measured on the largest number that is involved."""

Operands = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]


@dataclass(frozen=True)
class Laws:
    associative: bool
    commutative: bool
    identity: Any
    approximate: bool

    def __post_init__(self) -> None:
        for name in ("associative", "commutative", "approximate"):
            if not isinstance(flag := getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False, not {flag!r}")
        if not isinstance(self.identity, int | float | complex | np.number | np.bool | None):
            raise TypeError(f"an identity is a number, not {self.identity!r}")

    @property
    def contracts(self) -> list[Contract]:
        declared = {
            Contract.ASSOCIATIVE: self.associative,
            Contract.COMMUTATIVE: self.commutative,
            Contract.IDENTITY: self.identity is not None,
        }
        return [contract for contract, is_declared in declared.items() if is_declared]


class _Equation(NamedTuple):
    """Each side's text has the op's name for `f`, and the values for `a`, `b`, `c` and `e`."""

    texts: tuple[str, str]
    sides: Callable[..., tuple[Any, Any]]


_EQUATIONS = {
    Contract.ASSOCIATIVE: [
        _Equation(
            ("{f}({f}({a}, {b}), {c})", "{f}({a}, {f}({b}, {c}))"),
            lambda f, a, b, c, e: (f(f(a, b), c), f(a, f(b, c))),
        )
    ],
    Contract.COMMUTATIVE: [
        _Equation(("{f}({a}, {b})", "{f}({b}, {a})"), lambda f, a, b, c, e: (f(a, b), f(b, a)))
    ],
    Contract.IDENTITY: [
        _Equation(("{f}({e}, {a})", "the operand"), lambda f, a, b, c, e: (f(e, a), a)),
        _Equation(("{f}({a}, {e})", "the operand"), lambda f, a, b, c, e: (f(a, e), a)),
    ],
}


def counterexample(
    law: Contract, join: Join, name: str, operands: Operands, identity: Any, loosely: bool
) -> str | None:
    """The first of these values at which the law fails, in words."""
    a, b, c = operands
    e = np.full_like(a, 0 if identity is None else identity)
    for texts, sides in _EQUATIONS[law]:
        left, right = sides(join, a, b, c, e)
        wrong = differ(left, right)
        if loosely:
            wrong &= ~_is_within_rounding(left, right, operands)
        if wrong.any():
            at = wrong.argmax()
            values = {key: str(row[at]) for key, row in zip("abce", (a, b, c, e), strict=True)}
            first, second = (text.format(f=name, **values) for text in texts)
            return f"{first} is {left[at]!s}, but {second} is {right[at]!s}"
    return None


def differ(left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.bool]:
    """All NaNs are alike, and so are the two zeros."""
    return np.asarray((left != right) & ((left == left) | (right == right)))


def _is_within_rounding(left: Any, right: Any, operands: Operands) -> NDArray[np.bool]:
    epsilon = 2.0**-7 if is_half(left.dtype) else float(np.finfo(left.dtype).eps)
    scale = np.max([abs(each).astype(np.float64) for each in (left, right, *operands)], axis=0)
    gap = abs(left - right).astype(np.float64)
    return np.asarray(np.isfinite(gap) & (gap <= _ROUNDINGS * epsilon * scale))


def trial_operands(dtype: DType, moderate: bool = False) -> Operands:
    """The same each time, and the simplest first. `moderate` floats are far from overflow."""
    edges = _edges(dtype, moderate)
    triples = sorted(itertools.product(range(len(edges)), repeat=3), key=max)
    drawn = _random(dtype, np.random.default_rng(0), moderate)
    a, b, c = np.concatenate([edges[np.array(triples).T], *drawn], axis=1)
    return a, b, c


def _edges(dtype: DType, moderate: bool) -> NDArray[Any]:
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits, width = np.iinfo(dtype), 8 * dtype.itemsize
        edges = [0, 1, 2, 3, -1, -2, width, limits.max, limits.max - 1, limits.min, limits.min + 1]
        unsigned = np.array([edge % 2**width for edge in edges], f"u{dtype.itemsize}")
        return unsigned.astype(dtype)
    numbers = [0.0, 1.0, 2.0, 3.0, -1.0, 0.1, 0.2, 0.3, -0.0]
    if not moderate:
        limits_ = np.finfo(np.float32 if dtype.kind == "V" else dtype)
        numbers += [limits_.max, -limits_.max, limits_.smallest_subnormal, np.inf, -np.inf, np.nan]  # type: ignore[list-item]
    return np.array(numbers).astype(dtype)


def _random(dtype: DType, rng: np.random.Generator, moderate: bool) -> Iterator[NDArray[Any]]:
    shape = 3, _RANDOM_TRIALS
    if kind_of(dtype) in "fc":
        normal = rng.standard_normal(shape)
        yield (normal + 1j * normal[::-1, ::-1] if dtype.kind == "c" else normal).astype(dtype)
    elif dtype.kind != "b":
        yield rng.integers(-300, 300, shape).astype(dtype)
    if not moderate and dtype.kind != "b" and dtype.itemsize <= 8:
        bits = rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8)
        yield bits.view(dtype)[..., 0]
