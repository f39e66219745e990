"""The two ways to multiply matrices, what each needs, and the tuner's choice between them."""

from __future__ import annotations

import time
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from tunewright.exact.padic import wide_product
from tunewright.exact.padic.dense import dense_product
from tunewright.exact.padic.pointwise.chains import Elements
from tunewright.exact.padic.skip.certificate import SkipCertificate
from tunewright.exact.padic.skip.product import SkipPlan, plan_skip, skip_product
from tunewright.exact.padic.storage import Modulus, Residues, Stored, limbs_of
from tunewright.ir.contracts import VALUATION_SKIP, Contract, Domain, Need, Optimisation, provide
from tunewright.runtime.devices import backend_for
from tunewright.runtime.measuring.launch_tuning import environment
from tunewright.runtime.size_classes import extent_class
from tunewright.support import settings
from tunewright.support.obligations import Obligation
from tunewright.tuning import Candidate, Tuner, TuningRecord

DENSE, SKIP = "dense-baseline", VALUATION_SKIP.name

_REGROUPING = (
    Need("add", each, exactly=True) for each in (Contract.ASSOCIATIVE, Contract.COMMUTATIVE)
)
STRATEGIES = {DENSE: Optimisation(DENSE, tuple(_REGROUPING)), SKIP: VALUATION_SKIP}

_SAMPLED_TERMS = 512
_LEAST_TERMS_TO_SAMPLE = 128**3
_LEAST_SHARE_TO_PLAN = 0.25
_MOST_COST_TO_SKIP = 0.8
_SECONDS_WORTH_TUNING = 1.0

_tuner = Tuner("tunewright.exact.matmul")
_seconds_run: Counter[str] = Counter()
_latest_plans: weakref.WeakKeyDictionary[Elements, tuple[weakref.ref[Elements], SkipPlan]]
_latest_plans = weakref.WeakKeyDictionary()


@lru_cache(maxsize=64)
def domain_of(modulus: Modulus) -> Domain:
    laws = [Contract.ASSOCIATIVE, Contract.COMMUTATIVE, Contract.IDENTITY, Contract.KEEPS_PRECISION]
    return Domain(
        f"{modulus.p}-adic integers of {modulus.precision} digits",
        provide("add multiply", laws, "tested"),
        provide(
            "add subtract multiply divide",
            [Contract.EXACT, Contract.DETERMINISTIC, Contract.LOCAL],
            "tested",
        ),
        provide("add subtract", [Contract.ULTRAMETRIC, Contract.KEEPS_PRECISION], "tested"),
        provide("multiply", [Contract.DISTRIBUTIVE, Contract.ADDS_VALUATIONS], "tested"),
        provide("divide", [Contract.KEEPS_PRECISION], "tested", "but for the divisor's valuation"),
    )


@dataclass(frozen=True)
class ProductPlan:
    strategy: str
    obligations: tuple[Obligation, ...]
    record: TuningRecord
    certificate: SkipCertificate | None

    def __str__(self) -> str:
        lines = [f"{self.record.description}: {self.strategy} ({self.record.source})"]
        lines += [repr(self.certificate).strip("<>")] if self.certificate else []
        return "\n  ".join([*lines, *map(str, self.obligations)])


class Product:
    """Of two matrices in one ring. It works out only as much of their valuations as is asked."""

    def __init__(self, a: Elements, b: Elements) -> None:
        self._a, self._b, self._modulus = a, b, a.modulus
        self._shape = (*a.shape, b.shape[1])

    def run(self, strategy: str) -> Residues:
        a, b = self._a.stored().residues, self._b.stored().residues
        if strategy == DENSE:
            return dense_product(a, b, self._modulus)
        return skip_product(a, b, self._modulus, self.skip_plan)

    def run_best(self) -> tuple[str, Residues]:
        """Runs what the tuning mode leads to."""
        mode = settings.current().tune
        if mode != "explore" and np.prod(self._shape, dtype=float) < _LEAST_TERMS_TO_SAMPLE:
            return DENSE, self.run(DENSE)
        record = self.record()
        is_due = mode == "auto" and _seconds_run[record.key] > _SECONDS_WORTH_TUNING
        if record.source == "declared" and (is_due or mode == "explore"):
            record = self.tune(settings.current().budget)
        start = time.perf_counter()
        result = self.run(record.selected)
        _seconds_run[record.key] += time.perf_counter() - start  # type: ignore[assignment]
        return record.selected, result

    def plan(self, pinned: str | None) -> ProductPlan:
        record = self._declared(pinned) if pinned else self.record()
        strategy = record.selected
        obligations = STRATEGIES[strategy].obligations(domain_of(self._modulus))
        if self._modulus.is_wide:
            obligations += wide_product.obligations(self._modulus, self._shape[1], strategy)
        if strategy == DENSE:
            return ProductPlan(strategy, obligations, record, None)
        claim = "the least valuations in each skipped block add up to the precision"
        obligations += (Obligation(claim, SKIP, "required", "checked at run time"),)
        return ProductPlan(strategy, obligations, record, self.skip_plan.certificate)

    def record(self) -> TuningRecord:
        """The stored record if the mode allows one, or else the cost model's choice."""
        found = None
        if settings.current().tune != "off":
            found = _tuner.lookup(self._key, self._candidates, **_place())
        return found or self._declared(self._candidates[0].name)

    def tune(self, budget: float) -> TuningRecord:
        reference = partial(self._trial, DENSE)
        about = {"budget": budget, "description": self._key, **_place()}
        return _tuner.tune(self._key, self._candidates, reference, (), **about)  # type: ignore[arg-type]

    @cached_property
    def skip_plan(self) -> SkipPlan:
        """Arrays never change, so a left operand keeps the plan for its latest partner."""
        a, b = self._a, self._b
        partner, plan = _latest_plans.get(a, (None, None))
        if plan is None or partner is None or partner() is not b:
            plan = plan_skip(a.valuations(), b.valuations(), self._modulus)
            _latest_plans[a] = weakref.ref(b), plan
        return plan

    def _declared(self, strategy: str) -> TuningRecord:
        names = _tuner.name, self._key, "cpu", strategy, strategy
        return TuningRecord(*names, "declared", description=self._key)

    def _trial(self, strategy: str) -> Residues:
        """The skip pays for its analysis each time, unless finding the key takes that anyway."""
        if self._vanishing >= _LEAST_SHARE_TO_PLAN:
            return limbs_of(self.run(strategy))
        a, b = (Elements.of(self._modulus, each.stored()) for each in (self._a, self._b))
        return limbs_of(Product(a, b).run(strategy))

    def _prepared(self, strategy: str) -> Callable[[], Residues]:
        return partial(self._trial, strategy)

    @property
    def _candidates(self) -> list[Candidate]:
        """The cost model's choice comes first. Keeping them would keep the operands in a cycle."""
        names = [SKIP, DENSE] if self._cost < _MOST_COST_TO_SKIP else [DENSE, SKIP]
        allowed = (name for name in names if STRATEGIES[name].applies(domain_of(self._modulus)))
        return [Candidate(name, partial(self._prepared, name)) for name in allowed]

    @cached_property
    def _key(self) -> str:
        """The profile is how many terms vanish, and how well they fall into blocks."""
        sizes = "x".join(str(extent_class(extent, inner=True)) for extent in self._shape)
        profile = f"{self._vanishing:.0%} of terms vanish, blocks cost {self._cost:.0%}"
        return f"{self._modulus.p}**{self._modulus.precision} {sizes}, {profile}"

    @cached_property
    def _cost(self) -> float:
        if self._vanishing < _LEAST_SHARE_TO_PLAN:
            return 1.0
        return min(1.0, round(self.skip_plan.cost, 1))

    @cached_property
    def _vanishing(self) -> float:
        """The share of the terms that are zero, to the nearest quarter, judged from a sample."""
        if not all(self._shape):
            return 0.0
        i, k, j = _sample(self._shape)
        taken = np.stack([self._a.stored().residues[i, k], self._b.stored().residues[k, j]])
        valuations = Elements.of(self._modulus, Stored(taken)).valuations()
        return round(4 * float(np.mean(valuations.sum(axis=0) >= self._modulus.precision))) / 4


@lru_cache(maxsize=64)
def _sample(shape: tuple[int, ...]) -> Residues:
    return np.random.default_rng(0).integers(0, shape, (_SAMPLED_TERMS, 3)).T


def _place() -> dict[str, str]:
    return {"backend": "cpu", "environment": environment(backend_for("cpu"))}
