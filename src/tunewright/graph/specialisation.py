"""One function for one signature: its kernels, the candidate chosen for each, and its program."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from tunewright.backends.protocol import Backend
from tunewright.backends.records import LaunchCandidate
from tunewright.graph.planning.planner import Step, plan_steps
from tunewright.graph.strategies import DEFAULT_STRATEGY, NUMPY, Strategy, runs_as_tasks
from tunewright.graph.tracing import Trace
from tunewright.ir.nodes import Array
from tunewright.runtime.measuring.launch_tuning import LaunchChoices, backed_by
from tunewright.runtime.program import (
    KernelCall,
    Label,
    Launch,
    Program,
    View,
    lifetimes_of,
    peak_of,
)
from tunewright.support import settings
from tunewright.tuning import TuningRecord

if TYPE_CHECKING:
    from tunewright.runtime.tasks.records import TaskGraph

_HOST_CALL_NS, _HOST_ELEMENT_NS = 10_000, 5


class Specialisation:
    """It holds under the settings that were in force when it was made.

    `choices`, `records` and `selected` have an entry for each distinct kernel, however many steps
    launch it.
    """

    def __init__(
        self, name: str, trace: Trace, backend: Backend, strategy: Strategy = DEFAULT_STRATEGY
    ) -> None:
        self.name, self.trace, self.backend, self.strategy = name, trace, backend, strategy
        self.watches = (settings.watch(), *trace.watches)
        started = time.monotonic()
        planned = plan_steps(trace, name, backend, strategy.policy)
        self.planning_seconds = time.monotonic() - started
        self.steps, self.names, self.ledger = planned.steps, planned.names, planned.ledger
        self.allocations, self.results = planned.allocations, planned.results
        self.choices: list[LaunchChoices] = []
        self.uses: list[list[int]] = []
        """For each kernel, the numbers of the steps that launch it."""
        self._find_kernels()
        self.records: list[TuningRecord | None] = [None] * len(self.choices)
        if settings.current().tune != "off":
            self.records = [choices.stored() for choices in self.choices]

    def _find_kernels(self) -> None:
        uses: dict[Hashable, list[int]] = defaultdict(list)
        for number, step in enumerate(self.steps):
            if step.kernel is not None:
                uses[step.call.choices if step.call else step.kernel.id].append(number)
        self.uses, alone = list(uses.values()), len(self.steps) == 1
        for step in (self.steps[numbers[0]] for numbers in self.uses):
            if step.call:
                self.choices.append(step.call.choices)
            elif step.kernel is not None:
                self.choices.append(LaunchChoices(step.kernel, self.backend, alone=alone))

    @property
    def selected(self) -> list[LaunchCandidate]:
        return [c.chosen(record) for c, record in zip(self.choices, self.records, strict=True)]

    @property
    def defaults(self) -> list[LaunchCandidate]:
        return [choices.candidates[0] for choices in self.choices]

    @property
    def has_host_steps(self) -> bool:
        return sum(map(len, self.uses)) < len(self.steps)

    @property
    def runs_as_tasks(self) -> bool:
        """False too if no two kernels are neighbours, so that tasks could change nothing."""
        neighbours = (a.kernel and b.kernel for a, b in pairwise(self.steps))
        return runs_as_tasks(self.strategy.policy, self.backend) and any(neighbours)

    @cached_property
    def identity(self) -> Hashable:
        """Equal for strategies that come to the same kernels on the same memory."""
        steps = (
            (step.kernel and step.kernel.id, tuple(a for a in step.arguments if type(a) is View))
            for step in self.steps
        )
        return *steps, self.allocations, self.runs_as_tasks

    def scores(self) -> dict[str, float]:
        """The back end's estimates, in nanoseconds, summed for each kind of kernel."""
        totals: dict[str, float] = defaultdict(float)
        for number, candidate in enumerate(self.selected):
            kind = self.steps[self.uses[number][0]].summary.partition(" (")[0]
            totals[f"{kind}, {candidate.boundedness}"] += candidate.score * self.weight(number)
        return totals

    def label(self, kernel: int) -> Label:
        choices, steps = self.choices[kernel], [self.steps[use] for use in self.uses[kernel]]
        lines = tuple(sorted({line for step in steps for line in step.lines}))
        return Label(choices.kernel.name, choices.backend.name, steps[0].summary, lines)

    def weight(self, kernel: int) -> float:
        """Its launches, each counted by its size: a score is for the top of a size class."""
        step = self.steps[self.uses[kernel][0]]
        parameters = self.choices[kernel].kernel.definition.parameters
        planned = sum(each.hint for each in parameters if isinstance(each, Array))
        real = sum(each.distinct_bytes for each in step.arguments if type(each) is View)
        return len(self.uses[kernel]) * (real / planned if planned else 1.0)

    @cached_property
    def program(self) -> Program:
        return self._program_for(self.records)

    @cached_property
    def _captured(self) -> tuple[Any, ...]:
        """Constants go to the device once. Other arrays may change, and go with each call."""
        memory, trace = self.backend.memory(), self.trace
        if memory is None:
            return trace.captured
        from tunewright.runtime.residence.staging import upload

        return tuple(
            upload(memory, array, array.strides) if n in trace.constants else array
            for n, array in enumerate(trace.captured)
        )

    def adopt(self, records: Sequence[TuningRecord | None]) -> None:
        self.program = self._program_for(records)

    def refresh(self) -> None:
        """Takes up the records that another function, thread or process has made meanwhile."""
        pairs = list(zip(self.choices, self.records, strict=True))
        records = [record if c.is_final(record) else c.stored() or record for c, record in pairs]
        if records != self.records:
            self.adopt(records)

    def _program_for(self, records: Sequence[TuningRecord | None]) -> Program:
        usable = [c.loadable(record) for c, record in zip(self.choices, records, strict=True)]
        chosen = [c.chosen(record) for c, record in zip(self.choices, usable, strict=True)]
        program = self.program_with(chosen, usable)
        if self.runs_as_tasks:
            from tunewright.runtime.tasks.launch import joined

            program = joined(program, self.task_graphs(chosen))
        self.records = usable
        return program

    def task_graphs(self, candidates: Sequence[LaunchCandidate]) -> list[tuple[range, TaskGraph]]:
        """Each run of steps that becomes one launch."""
        if not self.runs_as_tasks:
            return []
        from tunewright.runtime.tasks.graph import task_graphs

        calls: list[KernelCall | None] = [None] * len(self.steps)
        for choices, candidate, uses in zip(self.choices, candidates, self.uses, strict=True):
            for number in uses:
                calls[number] = choices.call(candidate, self.steps[number].arguments)
        temporaries = {n: life for n, life in self._lives().items() if n not in self.results}
        return list(task_graphs(calls, temporaries, self._first_allocation))

    @property
    def _first_allocation(self) -> int:
        return len(self.trace.guards) + len(self.trace.captured) + self.trace.derived_count

    def _lives(self) -> dict[int, tuple[int, int, int]]:
        """For the slot of each allocation, its size and the first and last step that uses it."""
        first = self._first_allocation
        spans = lifetimes_of((step.arguments for step in self.steps), first)
        return {slot: (self.allocations[slot - first].size, *span) for slot, span in spans.items()}

    def peak_bytes(self) -> int:
        """The most that its allocations hold at once, when its steps run in turn."""
        return peak_of(self._lives().values())

    def program_with(
        self, candidates: Sequence[LaunchCandidate], records: Sequence[TuningRecord | None] = ()
    ) -> Program:
        """A launch for each step. With `records`, each answers to its kernel's."""
        launches: dict[int, Launch] = {}
        for kernel, (choices, candidate) in enumerate(zip(self.choices, candidates, strict=True)):
            steps = [self.steps[number] for number in self.uses[kernel]]
            label = self.label(kernel)
            bare = choices.launches(candidate, [step.arguments for step in steps])
            made = (each._replace(label=label) for each in bare)
            backed = (backed_by(each, records[kernel]) for each in made) if records else made
            launches.update(zip(self.uses[kernel], backed, strict=True))
        trace = self.trace
        return Program(
            trace.guards,
            self.watches,
            self._captured,
            trace.derive,
            trace.derived_count,
            self.allocations,
            tuple(launches.get(n) or _host_launch(step) for n, step in enumerate(self.steps)),
            self.results,
            trace.finish,
            memory=self.backend.memory(),
        )


def _host_launch(step: Step) -> Launch:
    assert step.host is not None
    elements = sum(math.prod(each.shape) for each in step.arguments if type(each) is View)
    results = tuple(range(step.host.operand_count, len(step.arguments)))
    estimate = _HOST_CALL_NS + _HOST_ELEMENT_NS * elements
    return Launch(step.host, step.arguments, 1, estimate, stores=results, label=host_label(step))


def host_label(step: Step) -> Label:
    return Label(step.summary, NUMPY, "runs in NumPy", step.lines)
