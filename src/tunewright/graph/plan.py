"""What `jit` will run for one call: its kernels, in order, and what each one does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tunewright.backends.records import CompiledKernel, LaunchCandidate
from tunewright.runtime.launch_tuning import LaunchChoices
from tunewright.support.location import Location

STRATEGY = "heuristic-baseline"
_MOST_NAMED = 8


class Fallback(NamedTuple):
    """Why a call runs in plain NumPy."""

    reason: str
    location: Location | None

    def __str__(self) -> str:
        if self.location is None:
            return self.reason
        text = self.location.text()
        return f"{self.reason}, at {self.location}" + (f": {text}" if text else "")


@dataclass(frozen=True)
class PlannedKernel:
    summary: str
    lines: tuple[Location, ...]
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    selected: LaunchCandidate
    """The stored winner, if there is one, or else the first candidate."""
    refusal: str | None
    """Why a stored winner is not used."""
    _choices: LaunchChoices = field(repr=False)

    @property
    def name(self) -> str:
        return self._choices.kernel.name

    @property
    def candidates(self) -> Sequence[LaunchCandidate]:
        return self._choices.candidates

    def compile(self) -> CompiledKernel:
        """The selected candidate's code."""
        return self._choices.compile(self.selected)

    def __str__(self) -> str:
        chosen = self.selected
        return "\n".join(
            [
                f"{self.name}: {self.summary}",
                f"    reads {', '.join(self.reads) or 'nothing'}; writes {', '.join(self.writes)}",
                f"    {chosen.boundedness}; {chosen.name} (of {len(self.candidates)} candidates)",
                *([f"    refused the stored winner {self.refusal}"] if self.refusal else []),
                *(f"    {line}  {line.text()}".rstrip() for line in self.lines),
            ]
        )


@dataclass(frozen=True)
class Plan:
    name: str
    target: str
    kernels: tuple[PlannedKernel, ...]
    fallbacks: tuple[Fallback, ...] = ()
    strategy: str = STRATEGY

    def __str__(self) -> str:
        count = f"{len(self.kernels)} kernel{'' if len(self.kernels) == 1 else 's'}"
        fallbacks = (f"runs in NumPy: {fallback}" for fallback in self.fallbacks)
        header = f"{self.name} on {self.target}: {count}, strategy {self.strategy}"
        return "\n".join([header, *map(str, self.kernels), *fallbacks])


def summarise(kind: str, ops: Sequence[str]) -> str:
    counted = [op if n == 1 else f"{n} {op}" for op, n in Counter(ops).items()]
    if len(counted) > _MOST_NAMED:
        return f"{kind} ({len(ops)} ops)"
    return f"{kind} ({', '.join(counted)})" if ops else kind
