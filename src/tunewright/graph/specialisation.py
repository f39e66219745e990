"""One function for one signature: its kernels, the candidate chosen for each, and its program."""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tunewright.backends.protocol import Backend
from tunewright.backends.records import LaunchCandidate
from tunewright.graph.plan import Plan, PlannedKernel
from tunewright.graph.planning.planner import plan_steps
from tunewright.graph.tracing import Trace
from tunewright.runtime.launch_tuning import LaunchChoices, backed_by
from tunewright.runtime.program import Program
from tunewright.runtime.signature import ArrayGuard, DeviceGuard
from tunewright.support import settings
from tunewright.tuning import TuningRecord


class Specialisation:
    """It holds under the settings that were in force when it was made."""

    def __init__(self, name: str, trace: Trace, backend: Backend) -> None:
        self.name = name
        self.made_at = time.monotonic()
        self.trace = trace
        self.backend = backend
        self._watches = (settings.watch(), *trace.watches)
        self.steps, self._allocations, self._results, self.names = plan_steps(trace, name, backend)
        self.choices = [
            step.call.choices
            if step.call
            else LaunchChoices(step.kernel, backend, alone=len(self.steps) == 1)
            for step in self.steps
        ]
        self.records: list[TuningRecord | None] = [None] * len(self.steps)
        if settings.current().tune != "off":
            self.records = [choices.stored() for choices in self.choices]

    @property
    def is_tuned(self) -> bool:
        return all(c.is_final(record) for c, record in zip(self.choices, self.records, strict=True))

    @property
    def selected(self) -> list[LaunchCandidate]:
        return [c.chosen(record) for c, record in zip(self.choices, self.records, strict=True)]

    @cached_property
    def program(self) -> Program:
        return self._program_for(self.records)

    def at_home(self) -> Specialisation:
        """The same kernels, for NumPy copies of all the arrays that are on a device."""
        if self.backend.memory() is None:
            return self
        twin, trace = copy.copy(self), self.trace
        vars(twin).pop("program", None)
        guards = (ArrayGuard(*g[:3]) if type(g) is DeviceGuard else g for g in trace.guards)
        captured = tuple(map(np.asarray, trace.captured))
        twin.trace = replace(trace, guards=tuple(guards), captured=captured, constants=frozenset())
        vars(twin).pop("_captured", None)
        return twin

    @cached_property
    def _captured(self) -> tuple[Any, ...]:
        """Constants go to the device once. Other arrays may change, and go with each call."""
        memory, trace = self.backend.memory(), self.trace
        if memory is None:
            return trace.captured
        from tunewright.runtime.staging import upload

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
        usable = [(c, c.loadable(record)) for c, record in zip(self.choices, records, strict=True)]
        program = self.program_with([choices.chosen(record) for choices, record in usable])
        self.records = [record for _, record in usable]
        return replace(program, launches=tuple(map(backed_by, program.launches, self.records)))

    def program_with(self, candidates: Sequence[LaunchCandidate]) -> Program:
        launches = tuple(
            choices.launch(candidate, step.arguments)
            for step, choices, candidate in zip(self.steps, self.choices, candidates, strict=True)
        )
        trace = self.trace
        return Program(
            trace.guards,
            self._watches,
            self._captured,
            trace.derive,
            trace.derived_count,
            self._allocations,
            launches,
            self._results,
            trace.finish,
            memory=self.backend.memory(),
        )

    def plan(self) -> Plan:
        kernels = tuple(
            PlannedKernel(
                step.summary,
                step.lines,
                tuple(self.names[slot] for slot in step.read),
                tuple(self.names[slot] for slot in step.written),
                candidate,
                None if settings.current().tune == "off" else choices.refusal(),
                choices,
            )
            for step, candidate, choices in zip(
                self.steps, self.selected, self.choices, strict=True
            )
        )
        return Plan(self.name, f"{self.backend.name}:{self.backend.target}", kernels)
