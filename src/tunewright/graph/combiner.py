"""An op of two operands that is made of the op table's, with the contracts that it provides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tunewright.ir.contracts import Domain
from tunewright.ir.dtypes import DType
from tunewright.ir.liberties import FOLD_IN_LANES, FOLD_IN_RUNS
from tunewright.ir.ops import POINTWISE

T = TypeVar("T")
Join = Callable[[Any, Any], Any]


class Operation(NamedTuple):
    op: str
    """A name in `POINTWISE`, `cast` or `constant`."""
    operands: tuple[int, ...]
    """0 and 1 are the formula's own, and later numbers count its operations."""
    dtype: DType
    bits: bytes = b""

    @property
    def number(self) -> Any:
        """A constant's."""
        return np.frombuffer(self.bits, self.dtype)[0]


class Formula(NamedTuple):
    operations: tuple[Operation, ...]
    result: int

    def applied(self, make: Callable[[Operation, list[T]], T], left: T, right: T) -> T:
        values = [left, right]
        for operation in self.operations:
            values.append(make(operation, [values[place] for place in operation.operands]))
        return values[self.result]

    @property
    def cost(self) -> float:
        return sum(POINTWISE[each.op].cost for each in self.operations if each.op in POINTWISE)


def _in_numpy(operation: Operation, operands: list[Any]) -> Any:
    if operation.op == "constant":
        return operation.number
    if operation.op == "cast":
        return operands[0].astype(operation.dtype)
    return POINTWISE[operation.op].meaning(*operands)


@dataclass(frozen=True, eq=False)
class Combiner:
    name: str
    formula: Formula
    domain: Domain

    @property
    def regroups(self) -> bool:
        return FOLD_IN_RUNS.applies(self.domain, self.name)

    @property
    def shuffles(self) -> bool:
        return FOLD_IN_LANES.applies(self.domain, self.name)

    def in_numpy(self, terms: NDArray[Any]) -> NDArray[Any]:
        def join(left: Any, right: Any) -> Any:
            return np.broadcast_to(self.formula.applied(_in_numpy, left, right), left.shape)

        return folded(join, terms, self.regroups)

    def __str__(self) -> str:
        """All that decides its code."""
        laws = sorted(contract.name for _, contract in self.domain.provisions)
        return f"{self.formula} {laws}"


def folded(join: Join, terms: NDArray[Any], regroups: bool) -> NDArray[Any]:
    """Joins along the first dimension, which is not empty. The terms keep their order."""
    while regroups and len(terms) > 1:
        paired = len(terms) // 2 * 2
        terms = np.concatenate([join(terms[0:paired:2], terms[1:paired:2]), terms[paired:]])
    total = terms[:1]
    for step in range(1, len(terms)):
        total = join(total, terms[step : step + 1])
    return np.array(total[0, ...])
