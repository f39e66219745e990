"""All that is shown of a plan, whether it comes from a jit function, a kernel or stored records."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.records import CompiledKernel
from tunewright.runtime.measuring.launch_tuning import LaunchChoices, elements_of
from tunewright.runtime.program import KernelCall, Label
from tunewright.support.obligations import Obligation
from tunewright.tuning import TuningRecord


class Stage(NamedTuple):
    """A kernel or a NumPy step, as it is at its first launch."""

    label: Label
    record: TuningRecord | None = None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    after: tuple[int, ...] = ()
    """The earlier stages that last wrote its arrays."""
    launches: int = 1
    choices: LaunchChoices | None = None
    call: KernelCall | None = None

    @property
    def median_ns(self) -> float | None:
        return self.record.winner.median_ns if self.record and self.record.winner else None

    @property
    def was_timed_at_this_size(self) -> bool:
        """One record serves a class of sizes."""
        if self.call is None or self.record is None:
            return False
        return self.record.sizes[-1:] == (elements_of(self.call.arguments),)

    def compile(self) -> CompiledKernel | None:
        return self.choices.compile(self.call.candidate) if self.choices and self.call else None


class Outline(NamedTuple):
    target: str
    stages: tuple[Stage, ...]
    obligations: tuple[Obligation, ...] = ()
    notes: tuple[str, ...] = ()
