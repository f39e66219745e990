"""`exact.matmul`: NumPy's rules for shapes, around the product of two matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from tunewright.exact.padic.array import PadicArray
from tunewright.exact.padic.dense import product_precision
from tunewright.exact.padic.pointwise.chains import Elements, truncated
from tunewright.exact.padic.storage import Stored
from tunewright.exact.padic.strategies import DENSE, SKIP, STRATEGIES, Product, ProductPlan
from tunewright.support import settings
from tunewright.support.errors import ConfigError
from tunewright.tuning import TuningRecord
from tunewright.tuning.tuner import requested

__all__ = ["DENSE", "matmul"]


class Matmul:
    """The product of p-adic matrices, vectors or stacks of matrices.

    `strategy` is "dense-baseline" or "padic-valuation-skip". Without one, the tuner chooses.
    """

    def __repr__(self) -> str:
        return "<function exact.matmul>"

    def __call__(self, a: Any, b: Any, strategy: str | None = None) -> PadicArray:
        a, b = _operands(a, b, strategy)
        left, right = _as_matrices(a, b)
        if right.ndim > 2:
            result = _stacked(left, right, strategy)
        else:
            result = _single(_flattened(left), right, strategy)
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        shape = (*stack, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
        if result.shape == shape:
            return result
        certificate = None if stack else result.certificate
        return PadicArray(a.ring, result.reshape(shape)._elements, certificate)

    def plan(self, a: Any, b: Any, strategy: str | None = None) -> ProductPlan:
        """What such a call would do, and on what grounds. Nothing is multiplied or measured."""
        return _product(*_operands(a, b, strategy)).plan(strategy)

    def tune(self, a: Any, b: Any, budget: float | None = None) -> TuningRecord:
        """Measure the strategies for products with this valuation profile."""
        seconds = settings.current().budget if budget is None else settings.checked_budget(budget)
        with requested(seconds):
            return _product(*_operands(a, b, None)).tune(seconds)


matmul = Matmul()


def _operands(a: Any, b: Any, strategy: str | None) -> tuple[PadicArray, PadicArray]:
    if strategy not in (None, *STRATEGIES):
        raise ConfigError(
            f"there is no strategy {strategy!r}; choose from: {', '.join(STRATEGIES)}"
        )
    ring = next((each.ring for each in (a, b) if isinstance(each, PadicArray)), None)
    if ring is None:
        raise TypeError("matmul takes p-adic arrays: use ring.array(a), or exact.matmul_mod")
    a, b = ring.array(a), ring.array(b)
    if not a.ndim or not b.ndim:
        raise ValueError("matmul takes no single numbers; use * for those")
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not match in the inner dimension")
    return a, b


def _as_matrices(a: PadicArray, b: PadicArray) -> tuple[PadicArray, PadicArray]:
    return a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b


def _flattened(a: PadicArray) -> PadicArray:
    return a if a.ndim == 2 else a.reshape(np.prod(a.shape[:-1]), a.shape[-1])


def _product(a: PadicArray, b: PadicArray) -> Product:
    if max(a.ndim, b.ndim) > 2:
        raise ValueError("each matrix of a stack has a plan of its own; pass one of them")
    a, b = _as_matrices(a, b)
    return Product(a._elements, b._elements)


def _single(a: PadicArray, b: PadicArray, strategy: str | None) -> PadicArray:
    product, modulus = _product(a, b), a._elements.modulus
    strategy, residues = (strategy, product.run(strategy)) if strategy else product.run_best()
    stored = truncated(modulus, Stored(residues, product_precision(a._elements, b._elements)))
    certificate = product.skip_plan.certificate if strategy == SKIP else None
    return PadicArray(a.ring, Elements.of(modulus, stored), certificate)


def _stacked(a: PadicArray, b: PadicArray, strategy: str | None) -> PadicArray:
    stack, modulus = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a._elements.modulus
    a, b = (x._rearranged(lambda y: np.broadcast_to(y, stack + y.shape[-2:])) for x in (a, b))
    residues = np.empty((*a.shape[:-1], b.shape[-1]), modulus.dtype)
    known = np.empty(residues.shape, np.int32)
    for index in np.ndindex(stack):
        one = _single(a[index], b[index], strategy)
        residues[index], known[index] = one._elements.stored().residues, one.precision
    return PadicArray(a.ring, Elements.of(modulus, truncated(modulus, Stored(residues, known))))
