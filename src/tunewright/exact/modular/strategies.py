"""The strategies for one product, each with its obligations and its estimated cost."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tunewright.backends.cpu.targets import Target
from tunewright.exact.modular import costs
from tunewright.exact.modular.costs import Shape
from tunewright.exact.modular.running import Runner
from tunewright.exact.modular.schemes import Task, schemes_for
from tunewright.exact.modular.strassen import Run, strassen_winograd
from tunewright.ir.contracts import Contract, Domain, Need, Optimisation, provide
from tunewright.support.obligations import Obligation

_RESIDUES = Domain(
    "residues",
    provide("add", [Contract.ASSOCIATIVE, Contract.COMMUTATIVE], "tested"),
    provide("multiply", [Contract.DISTRIBUTIVE], "tested"),
)
_STRASSEN = Optimisation(
    "strassen-winograd",
    (
        Need("add", Contract.ASSOCIATIVE, exactly=True),
        Need("add", Contract.COMMUTATIVE, exactly=True),
        Need("multiply", Contract.DISTRIBUTIVE, exactly=True),
    ),
)
_STRASSEN_PASSES = (2, 2, 1.75)
"""Over as many elements as a, b and the result have."""


class Strategy(NamedTuple):
    name: str
    cycles: float
    """Infinite if an obligation is not met."""
    obligations: Callable[[], tuple[Obligation, ...]]
    prepare: Callable[[], Run]

    @property
    def is_blocked(self) -> bool:
        return self.cycles == math.inf


def strategies_for(task: Task, shape: Shape, target: Target) -> list[Strategy]:
    """Best estimate first, and the blocked ones last."""
    found = _plain_strategies(task, shape, target)
    if shape.stack == 1 and min(shape[1:]) > 1:
        found.append(_strassen(task.modulus, shape, target, found[0].cycles))
    return sorted(found, key=lambda strategy: strategy.cycles)


def _plain_strategies(task: Task, shape: Shape, target: Target) -> list[Strategy]:
    variants = (
        Strategy(
            scheme.name,
            costs.estimate(scheme, shape, target) if scheme.is_exact else math.inf,
            partial(getattr, scheme, "obligations"),
            partial(Runner, scheme, task),
        )
        for scheme in schemes_for(task)
    )
    best: dict[str, Strategy] = {}
    for variant in sorted(variants, key=lambda strategy: strategy.cycles):
        best.setdefault(variant.name, variant)
    return list(best.values())


def _strassen(modulus: int, shape: Shape, target: Target, plain: float) -> Strategy:
    _, rows, depth, columns = shape
    half = Shape(1, -(-rows // 2), -(-depth // 2), -(-columns // 2))
    task = Task(modulus, half.depth, modulus // 2, modulus // 2)
    sizes = rows * depth, depth * columns, rows * columns
    sums = costs.ADDITION * sum(n * size for n, size in zip(_STRASSEN_PASSES, sizes, strict=True))
    inner = _plain_strategies(task, half, target)[0]
    if 7 * inner.cycles + sums < plain:  # Only then might a second level pay.
        inner = strategies_for(task, half, target)[0]
    return Strategy(
        _STRASSEN.name,
        7 * inner.cycles + sums if _STRASSEN.applies(_RESIDUES) else math.inf,
        lambda: (*_STRASSEN.obligations(_RESIDUES), *inner.obligations()),
        lambda: partial(strassen_winograd, inner.prepare(), modulus),
    )
