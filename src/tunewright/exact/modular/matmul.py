"""`matmul_mod`, and the same product for callers that have checked their arguments."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.integers import as_integers, checked_modulus
from tunewright.exact.modular.choosing import Chooser, ModularPlan, chooser_for
from tunewright.exact.modular.freivalds import check_product
from tunewright.exact.modular.operands import Matrix, Operand, operand
from tunewright.support import settings
from tunewright.tuning import TuningRecord

_MOST_STACKED = 1 << 21
"""Elements of a batch that are worked on at once, which bounds the memory for planes."""


class _Stacks(NamedTuple):
    """Two equally long stacks of matrices, and the shape that `np.matmul` gives their product."""

    a: NDArray[Any]
    b: NDArray[Any]
    shape: tuple[int, ...]

    def pieces(self, modulus: int) -> list[tuple[Operand, Operand]]:
        """None if the product has no terms."""
        a, b, _ = self
        if not (a.size and b.size):
            return []
        if len(a) == 1:
            return [(operand(a, modulus), operand(b, modulus))]
        elements = a.size + b.size + math.prod(self.shape)
        count = min(len(a), -(-elements // _MOST_STACKED))
        parts = zip(np.array_split(a, count), np.array_split(b, count), strict=True)
        return [(operand(x, modulus), operand(y, modulus)) for x, y in parts]


def _stacks(a: Any, b: Any) -> _Stacks:
    a, b = as_integers(a, "a"), as_integers(b, "b")
    if not (a.ndim and b.ndim):
        raise ValueError("matmul_mod takes vectors and matrices, not scalars")
    left, right = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    if (depth := left.shape[-1]) != right.shape[-2]:
        raise ValueError(
            f"the shapes {a.shape} and {b.shape} do not match: {depth} is not {right.shape[-2]}"
        )
    own = a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ())
    if right.ndim == 2:  # The whole batch is rows of one product.
        rows = left.reshape(1, math.prod(left.shape[:-1]), depth)
        return _Stacks(rows, right[None], left.shape[:-2] + own)
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left, right = (
        np.broadcast_to(x, batch + x.shape[-2:]).reshape(math.prod(batch), *x.shape[-2:])
        for x in (left, right)
    )
    return _Stacks(left, right, batch + own)


class MatmulMod:
    """`matmul_mod(a, b, modulus)` is `a @ b % modulus`, exactly, as int64 in [0, modulus).

    The operands hold any integers, in the shapes that `np.matmul` takes. The modulus is from 2 to
    2**63. `check` has the result pass Freivalds' check. `strategy` names one of the plan's.
    """

    def __repr__(self) -> str:
        return "<function matmul_mod>"

    def __call__(
        self, a: Any, b: Any, modulus: int, *, check: bool = False, strategy: str | None = None
    ) -> Any:
        modulus, stacks, results = checked_modulus(modulus), _stacks(a, b), []
        for left, right in stacks.pieces(modulus):
            result = chooser_for(left, right, modulus).multiply(left.values, right.values, strategy)
            if check:
                check_product(left.values, right.values, result, modulus)
            results.append(result)
        if not results:
            return np.zeros(stacks.shape, np.int64)[()]
        whole = results[0] if len(results) == 1 else np.concatenate(results)
        return whole.reshape(stacks.shape)[()]

    def plan(self, a: Any, b: Any, modulus: int, *, strategy: str | None = None) -> ModularPlan:
        """The strategy that such a call would use now, and the bounds that make it exact."""
        return _first_piece(a, b, modulus)[0].plan(strategy)

    def tune(self, a: Any, b: Any, modulus: int, *, budget: float | None = None) -> TuningRecord:
        """The record for calls like this one. With none stored, measures for `budget` seconds."""
        seconds = settings.current().budget if budget is None else settings.checked_budget(budget)
        chooser, left, right = _first_piece(a, b, modulus)
        return chooser.tune(left.values, right.values, seconds)


def _first_piece(a: Any, b: Any, modulus: int) -> tuple[Chooser, Operand, Operand]:
    modulus = checked_modulus(modulus)
    if not (pieces := _stacks(a, b).pieces(modulus)):
        raise ValueError("a product of empty arrays has no strategy")
    return chooser_for(*pieces[0], modulus), *pieces[0]


matmul_mod = MatmulMod()


def product(a: NDArray[Any], b: NDArray[Any], modulus: int) -> Matrix:
    """Of two matrices of any integers, whose shapes and modulus are known to be right."""
    if not (a.size and b.size):
        return np.zeros((len(a), b.shape[1]), np.int64)
    left, right = operand(a[None], modulus), operand(b[None], modulus)
    result: Matrix = chooser_for(left, right, modulus).multiply(left.values, right.values)[0]
    return result
