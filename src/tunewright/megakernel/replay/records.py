"""What a log holds, and what a replay gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tunewright.megakernel.cpu.tickets import CpuTicket
from tunewright.megakernel.replay.snapshots import Snapshot
from tunewright.megakernel.replay.steps import Step
from tunewright.megakernel.ticket import Ticket
from tunewright.runtime.overlap import may_overlap
from tunewright.tuning.checking.values import Array


class Task(NamedTuple):
    number: int
    """Its place in the order of submission."""
    op: Any
    """A kernel, a jit function, or the name of a built-in op."""
    args: tuple[Any, ...]
    """The very objects that were submitted."""
    kwargs: dict[str, Any]
    error: BaseException | None = None

    def __repr__(self) -> str:
        return f"task {self.number} ({getattr(self.op, '__name__', self.op)})"


@dataclass(frozen=True)
class Replay:
    task: Task | None = None
    """The first task that came out otherwise."""
    reason: str = ""

    @property
    def ok(self) -> bool:
        return self.task is None

    def __bool__(self) -> bool:
        return self.ok


@dataclass(eq=False)
class Entry:
    task: Task
    step: Step
    ticket: CpuTicket | None = None
    after: tuple[Ticket, ...] = ()
    has_run: bool = False
    result: dict[str, Any] = field(default_factory=dict)
    """The leaves of what it returned."""

    @property
    def views(self) -> list[Array]:
        return [value for value in self.step.values if isinstance(value, np.ndarray)]

    @property
    def written(self) -> list[Array]:
        return [self.step.values[position] for position in self.step.written]

    def may_have_written(self, element: Array) -> bool:
        return self.has_run and any(may_overlap(view, element) for view in self.written)


class Input(NamedTuple):
    snapshot: Snapshot


class Output(NamedTuple):
    snapshot: Snapshot
    owner: Entry
    name: str
    """What the array is to that task."""


Event = Entry | Input | Output
