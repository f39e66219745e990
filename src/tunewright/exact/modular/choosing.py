"""Chooses a product's strategy: the cost model's at first, and the tuner's once it has measured."""

from __future__ import annotations

from functools import cached_property, lru_cache, partial
from time import perf_counter
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tunewright.backends.cpu.targets import host_target
from tunewright.exact.modular.costs import Shape
from tunewright.exact.modular.operands import Matrix, Operand
from tunewright.exact.modular.schemes import Task
from tunewright.exact.modular.strassen import Run
from tunewright.exact.modular.strategies import Strategy, strategies_for
from tunewright.runtime.measuring.usage import in_trial
from tunewright.support import settings
from tunewright.support.obligations import Obligation
from tunewright.support.settings import Settings
from tunewright.tuning import Candidate, Tuner, TuningRecord
from tunewright.tuning.autotune.environment import environment_of
from tunewright.tuning.tuner import requested

_WORTH_TUNING = 1.0
"""Seconds of running, as for a jit function."""
_HOPELESS = 2.5
"""A strategy that is estimated to be so many times slower than the best is not worth compiling."""

_tuner = Tuner("matmul_mod")


class ModularPlan(NamedTuple):
    """How a product would run. `strategies` are those that may, best estimate first."""

    strategy: str
    obligations: tuple[Obligation, ...]
    strategies: tuple[str, ...]
    blocked: tuple[Obligation, ...]
    """The unmet obligations of the other strategies."""

    def __str__(self) -> str:
        lines = [f"matmul_mod by {self.strategy}, out of: {', '.join(self.strategies)}"]
        return "\n  ".join([*lines, *map(str, (*self.obligations, *self.blocked))])


class Chooser:
    """For products of one shape, modulus and size of residues, under some settings."""

    def __init__(self, task: Task, shape: Shape, now: Settings) -> None:
        self._task, self._shape, self._settings = task, shape, now
        self._target = host_target(now.cpu_target)
        self._strategies = {each.name: each for each in strategies_for(task, shape, self._target)}
        self._runs: dict[str, Run] = {}
        self._selected = next(iter(self._strategies))
        self._may_tune = now.tune in ("auto", "explore")
        self._seconds: float | None = None
        if now.tune != "off":
            self._follow(_tuner.lookup(self._key, self._candidates, **self._place))

    def multiply(self, a: NDArray[Any], b: NDArray[Any], strategy: str | None = None) -> Matrix:
        if strategy is not None or not self._may_tune:
            return self._run(self._selected if strategy is None else strategy)(a, b)
        is_due = self._settings.tune == "explore" or (self._seconds or 0) >= _WORTH_TUNING
        if is_due and not in_trial():
            self._seconds = 0.0
            self._measure(a, b, self._settings.budget)
        started = perf_counter()
        result = self._run(self._selected)(a, b)
        # The first call's time is the compiler's.
        self._seconds = 0.0 if self._seconds is None else self._seconds + perf_counter() - started
        return result

    def tune(self, a: NDArray[Any], b: NDArray[Any], budget: float) -> TuningRecord:
        with requested(budget):
            return self._measure(a, b, budget)

    def plan(self, strategy: str | None = None) -> ModularPlan:
        chosen = self._allowed(self._selected if strategy is None else strategy)
        every = self._strategies.values()
        unmet = (o for each in every if each.is_blocked for o in each.obligations() if o.blocks)
        names = tuple(each.name for each in every if not each.is_blocked)
        return ModularPlan(chosen.name, chosen.obligations(), names, tuple(unmet))

    def _allowed(self, name: str) -> Strategy:
        if not isinstance(name, str) or name not in self._strategies:
            names = ", ".join(self.plan().strategies)
            raise ValueError(f"this product has no strategy {name!r}; choose from: {names}")
        if (strategy := self._strategies[name]).is_blocked:
            unmet = next(each.claim for each in strategy.obligations() if each.blocks)
            raise ValueError(
                f"{name} cannot be exact modulo {self._task.modulus}; it needs: {unmet}"
            )
        return strategy

    def _run(self, name: str) -> Run:
        if name not in self._runs:
            self._runs[name] = self._allowed(name).prepare()
        return self._runs[name]

    def _measure(self, a: NDArray[Any], b: NDArray[Any], budget: float) -> TuningRecord:
        candidates, (_, rows, depth, columns) = self._candidates, self._shape
        record = _tuner.tune(
            self._key,
            candidates,
            candidates[0].prepare(),
            (a, b),
            budget=budget,
            description=f"{rows}x{depth} @ {depth}x{columns} modulo {self._task.modulus}",
            **self._place,
        )
        self._follow(record)
        return record

    def _follow(self, record: TuningRecord | None) -> None:
        if record and record.source != "declared" and self._settings.tune != "off":
            self._selected, self._may_tune = record.selected, False

    @cached_property
    def _candidates(self) -> list[Candidate]:
        limit = _HOPELESS * min(each.cycles for each in self._strategies.values())
        return [
            Candidate(name, partial(self._run, name))
            for name, strategy in self._strategies.items()
            if strategy.cycles <= limit
        ]

    @cached_property
    def _key(self) -> str:
        """A record serves similar sizes, but only those that have the very same candidates."""
        modulus, _, left, right = self._task
        sizes = "x".join(str(1 << (extent - 1).bit_length()) for extent in self._shape)
        bits = "/".join(str(number.bit_length()) for number in (modulus, left, right))
        return " ".join([sizes, f"bits={bits}", *sorted(each.name for each in self._candidates)])

    @cached_property
    def _place(self) -> dict[str, Any]:
        return {"backend": "cpu", "environment": f"{environment_of('cpu')}; {self._target.name}"}


def chooser_for(a: Operand, b: Operand, modulus: int) -> Chooser:
    shape = *a.values.shape, b.values.shape[2]
    return _chooser(modulus, a.largest, b.largest, shape, settings.current())


@lru_cache(1024)
def _chooser(modulus: int, left: int, right: int, shape: tuple[int, ...], now: Settings) -> Chooser:
    return Chooser(Task(modulus, shape[2], left, right), Shape(*shape), now)
