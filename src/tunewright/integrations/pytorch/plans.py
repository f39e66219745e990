"""What compiled models run: their kernels, and the ops that are left to PyTorch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tunewright.graph.describing.plan import Fallback, Plan, PlannedKernel
from tunewright.tuning.records.record import TuningRecord, format_time


@dataclass(frozen=True)
class GraphPlan:
    """One run of one captured graph."""

    name: str
    """`inference`, `forward` or `backward`."""
    steps: tuple[Plan | Fallback, ...]
    convolutions: tuple[TuningRecord, ...] = ()
    """Whose kernels run each distinct convolution, and why."""

    @property
    def kernels(self) -> tuple[PlannedKernel, ...]:
        return tuple(k for step in self.steps if isinstance(step, Plan) for k in step.kernels)

    @property
    def fallbacks(self) -> tuple[Fallback, ...]:
        return tuple(step for step in self.steps if isinstance(step, Fallback))

    def __str__(self) -> str:
        lines = (str(s) if isinstance(s, Plan) else f"runs in PyTorch: {s}" for s in self.steps)
        return "\n".join([*lines, *map(_outcome, self.convolutions)])


def _outcome(race: TuningRecord) -> str:
    results = (
        f"{each.name} {format_time(each.median_ns) if each.median_ns else each.status}"
        for each in race.benchmarks
    )
    reason = f"raced: {', '.join(results)}" if race.benchmarks else f"by rule: {race.notes[0]}"
    return f"convolution {race.description}: {race.selected} ({reason})"


RECORDERS: list[list[GraphPlan]] = []
"""Not for each thread, since PyTorch may run a backward pass on a thread of its own."""


@contextmanager
def plans() -> Iterator[list[GraphPlan]]:
    """Gives a list, to which each compiled graph that runs within the block adds its plan."""
    RECORDERS.append(recorded := list[GraphPlan]())
    try:
        yield recorded
    finally:
        RECORDERS[:] = [other for other in RECORDERS if other is not recorded]


def record(name: str, steps: Sequence[Any], convolutions: Sequence[TuningRecord]) -> None:
    plan = GraphPlan(name, tuple(map(_described, steps)), tuple(convolutions))
    for recorded in RECORDERS:
        recorded.append(plan)


def _described(step: Any) -> Plan | Fallback:
    from tunewright.integrations.pytorch.nodes import location_of, obstacle_to
    from tunewright.integrations.pytorch.steps import CompiledStep

    if isinstance(step, Fallback):
        return step
    if isinstance(step, CompiledStep):
        return step.last_plan or Fallback(str(step.refusal), None)
    return Fallback(f"{step.target}: {obstacle_to(step)}", location_of(step))
