"""What `jit` will run for one call: its kernels, in order, and what each one does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from tunewright.backends.records import CompiledKernel, LaunchCandidate
from tunewright.graph.strategies import NUMPY, Policy
from tunewright.runtime.measuring.launch_tuning import LaunchChoices
from tunewright.runtime.showing.outline import Outline, Stage
from tunewright.support.location import Location
from tunewright.support.obligations import Obligation
from tunewright.tuning.records.record import format_time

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
    launches: int
    """How often one call launches it. `reads` and `writes` are those of the first time."""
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
        times = f", launched {self.launches} times" if self.launches > 1 else ""
        return "\n".join(
            [
                f"{self.name}: {self.summary}{times}",
                f"    reads {', '.join(self.reads) or 'nothing'}; writes {', '.join(self.writes)}",
                f"    {chosen.boundedness}; {chosen.name} (of {len(self.candidates)} candidates)",
                *([f"    refused the stored winner {self.refusal}"] if self.refusal else []),
                *(f"    {line}  {line.text()}".rstrip() for line in self.lines),
            ]
        )


class TraceSummary(NamedTuple):
    """How a plan came about. Plain NumPy has no policy."""

    backend: str
    strategy: str
    benchmark_count: int
    """The strategies that were timed for it; none if it is the cost model's choice."""
    policy: Policy | None

    def __str__(self) -> str:
        flags = asdict(self.policy) if self.policy else {}
        facts = {"backend": self.backend, "strategy": self.strategy}
        facts |= {"benchmarks": str(self.benchmark_count), **flags}
        return " ".join(f"{name}={value}" for name, value in facts.items())


_PLAIN_NUMPY = TraceSummary(NUMPY, NUMPY, 0, None)


@dataclass(frozen=True)
class Plan:
    name: str
    target: str
    kernels: tuple[PlannedKernel, ...]
    """Each distinct kernel once, in the order of their first launches."""
    fallbacks: tuple[Fallback, ...] = ()
    trace_summary: TraceSummary = _PLAIN_NUMPY
    estimated_ns: float = 0.0
    """The cost model's time for the kernels of one call."""
    _task_graphs: tuple[str, ...] = ()
    obligations: tuple[Obligation, ...] = ()
    """What each optimisation that it uses rests on, and what blocked the others."""
    _stages: tuple[Stage, ...] = field(default=(), repr=False, compare=False)

    @property
    def strategy(self) -> str:
        return self.trace_summary.strategy

    @property
    def _headline(self) -> str:
        count = f"{len(self.kernels)} kernel{'' if len(self.kernels) == 1 else 's'}"
        headline = f"on {self.target}: {count}, strategy {self.strategy}"
        if self.strategy == NUMPY and not self.fallbacks:
            headline += ", which was measured to be faster than the compiled plan"
        return headline

    @property
    def _remarks(self) -> tuple[str, ...]:
        return *self._task_graphs, *(f"runs in NumPy: {each}" for each in self.fallbacks)

    @property
    def _outline(self) -> Outline:
        refused = (
            f"{k.name} refused the stored winner {k.refusal}" for k in self.kernels if k.refusal
        )
        return Outline(self.target, self._stages, self.obligations, (*self._remarks, *refused))

    def _repr_html_(self) -> str:
        from tunewright.runtime.showing.plan import for_notebook

        return for_notebook(self.name, self._headline, self._outline)

    def __str__(self) -> str:
        header = f"{self.name} {self._headline}"
        estimate = f" (estimated {format_time(self.estimated_ns)})" if self.estimated_ns else ""
        summary = f"trace: {self.trace_summary}{estimate}"
        steps = (*map(str, self.kernels), *self._remarks)
        return "\n".join([header, *steps, *_in_brief(self.obligations), summary])


def _in_brief(obligations: Sequence[Obligation]) -> list[str]:
    """A line for those that are met, and one for each that is not."""
    met = [each for each in obligations if each.evidence]
    counts = ", ".join(f"{n} {kind}" for kind, n in Counter(o.evidence for o in met).items())
    sources = ", ".join(dict.fromkeys(each.source for each in met))
    unmet = (
        f"{'blocked' if each.blocks else 'advisory'}: {each.source} "
        f"{'needs' if each.blocks else 'cannot promise'} that {each.claim}"
        for each in obligations
        if not each.evidence
    )
    return [*([f"obligations: {counts}, for {sources}"] if met else []), *unmet]


def summarise(kind: str, ops: Sequence[str]) -> str:
    counted = [op if n == 1 else f"{n} {op}" for op, n in Counter(ops).items()]
    if len(counted) > _MOST_NAMED:
        return f"{kind} ({len(ops)} ops)"
    return f"{kind} ({', '.join(counted)})" if ops else kind
