"""Chooses among a kernel's launch candidates, from the tuner's records or by measuring."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tunewright.backends.protocol import Backend, LoadedKernel
from tunewright.backends.records import CompiledKernel, LaunchCandidate
from tunewright.ir.analysis import longest_reduction
from tunewright.runtime.compile_cache import candidates_for, compile_kernel, load_kernel
from tunewright.runtime.kernel import Kernel, compiler_id
from tunewright.runtime.measuring.usage import forget_all
from tunewright.runtime.program import KernelCall, Label, Launch, View
from tunewright.runtime.signature import ARRAY_TYPES
from tunewright.support.digest import digest
from tunewright.support.errors import (
    BoundsError,
    CompileError,
    Error,
    InternalError,
    TuneError,
)
from tunewright.tuning import Candidate, Tuner, TuningRecord
from tunewright.tuning.records import archive

if TYPE_CHECKING:
    from tunewright.tuning import Verdict

Runner = Callable[..., object]

# One tuner serves all kernels, so that equal kernels in different functions share their records.
TUNER_NAME = "tunewright.kernel"
_tuner = Tuner(TUNER_NAME)

BEING_TUNED = "another thread or process is tuning this key"
_USERS_ERRORS = (BoundsError, AssertionError, CompileError, Error, ValueError)
"""Exactly these types are what a kernel's own checks raise, whichever candidate runs it."""


class Winner(NamedTuple):
    """The record behind a launch, and the most time that it allows at the launch's size."""

    record: TuningRecord
    expected_ns: float

    def note_failure(self, problem: BaseException) -> None:
        """Bans the candidate, unless the fault lies with the kernel's text or its arguments."""
        is_users = type(problem) in _USERS_ERRORS and problem.__cause__ is None
        could_not_print = isinstance(problem, OSError | UnicodeError)
        if isinstance(problem, Exception) and not is_users and not could_not_print:
            _ban(self.record, problem)

    def retire(self) -> None:
        _tuner.retire(self.record)
        forget_all()


class Workload(NamedTuple):
    """The call that a kernel is tuned for: the user's signature, and the kernel's operands."""

    signature: str
    operands: Iterable[Any]


class LaunchChoices:
    def __init__(self, kernel: Kernel, backend: Backend, *, alone: bool = True) -> None:
        self.kernel = kernel
        self.backend = backend
        ranked = self._rank()
        self.candidates = [candidate for candidate in ranked if alone or not candidate.only_alone]
        self._key_suffix = "" if len(self.candidates) == len(ranked) else " among others"
        self._declined: TuningRecord | None = None

    def _rank(self) -> Sequence[LaunchCandidate]:
        return candidates_for(self.kernel, self.backend)

    @property
    def key(self) -> str:
        """What its tuning record is kept under."""
        return self.kernel.id + self._key_suffix

    @property
    def reduction_length(self) -> int:
        return longest_reduction(self.kernel.definition.body)

    def is_final(self, record: TuningRecord | None) -> bool:
        """Whether tuning has nothing to add to the record."""
        return self._declined is not None or (record is not None and record.source != "declared")

    def decline(self, reason: str) -> TuningRecord:
        """Keeps the default for as long as these choices live."""
        self._declined = self.undecided(reason)
        return self._declined

    def load(self, candidate: LaunchCandidate) -> LoadedKernel:
        return load_kernel(self.kernel, self.backend, candidate.options)

    def launch(self, candidate: LaunchCandidate, arguments: tuple[Any, ...]) -> Launch:
        threads, stores = candidate.geometry.threads, self._kernel_of(candidate).stores
        loaded, memory = self.load(candidate), self.backend.memory()
        taken = self._taken(candidate, arguments)
        label = Label(self.kernel.name, self.backend.name)
        return Launch(loaded, taken, threads, candidate.score, None, memory, stores, label=label)

    def launches(self, candidate: LaunchCandidate, uses: Sequence[tuple[Any, ...]]) -> list[Launch]:
        """A launch for each tuple of arguments. The code is looked up once."""
        first = self.launch(candidate, uses[0])
        rest = (first._replace(arguments=self._taken(candidate, each)) for each in uses[1:])
        return [first, *rest]

    def call(self, candidate: LaunchCandidate, arguments: tuple[Any, ...]) -> KernelCall:
        taken = self._taken(candidate, arguments)
        return KernelCall(self._kernel_of(candidate), self.backend, candidate, taken)

    def _taken(self, candidate: LaunchCandidate, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments that this candidate's code takes."""
        return arguments

    def _kernel_of(self, candidate: LaunchCandidate) -> Kernel:
        return self.kernel

    def compile(self, candidate: LaunchCandidate) -> CompiledKernel:
        return compile_kernel(self.kernel, self.backend, candidate.options)

    def chosen(self, record: TuningRecord | None) -> LaunchCandidate:
        named = (c for c in self.candidates if record and c.name == record.selected)
        return next(named, self.candidates[0])

    def stored(self) -> TuningRecord | None:
        return self._declined or _tuner.lookup(self.key, self._described, **self._place())

    def refusal(self) -> str | None:
        """Why the record that is kept for this kernel does not apply, if there is such a one."""
        record = _tuner.find(self.key, None, **self._place()).record
        if record is None or self.stored():
            return None
        if record.retired:
            return f"{record.selected}: it has turned markedly slower than its record"
        reason = record.refusal(self._described) or "the other candidates have changed"
        return f"{record.selected}: {reason}"

    def loadable(self, record: TuningRecord | None) -> TuningRecord | None:
        """The record once each winner that cannot be compiled or loaded has given way."""
        while record and record.winner:
            try:
                self.load(self.chosen(record))
                break
            except CompileError as problem:
                record = _ban(record, problem)
        return record

    def undecided(self, reason: str) -> TuningRecord:
        name = self.candidates[0].name
        record = TuningRecord(self.kernel.name, self.key, self.backend.name, name, name, "declared")
        return record._replace(notes=(reason,))

    def tune(
        self,
        prepare: Callable[[LaunchCandidate], Runner],
        reference: Runner,
        arguments: Sequence[Any],
        budget: float,
        workload: Workload,
        notes: tuple[str, ...] = (),
    ) -> TuningRecord:
        """Candidates run on copies of the arguments, and must do what the reference does."""
        from tunewright.tuning import progress

        family, size_classes = self.kernel.family
        with progress.trials(title=self.kernel.name):
            return _tuner.tune(
                self.key,
                self._entrants(prepare),
                reference,
                tuple(arguments),
                budget=budget,
                reduction_length=self.reduction_length,
                description=f"{self.kernel.name}: {workload.signature}",
                notes=notes,
                family=family,
                sizes=(*size_classes, elements_of(workload.operands)),
                **self._place(),
            )

    def require_agreement(self, judge: Callable[[LaunchCandidate], Verdict]) -> None:
        """Raises TuneError with the reason of each candidate that is judged wrong."""
        verdicts = [(candidate.name, judge(candidate)) for candidate in self.candidates]
        if wrong := "".join(f"\n  {name}: {v.reason}" for name, v in verdicts if not v.ok):
            raise TuneError(f"{self.kernel.name}: candidates disagree with the reference{wrong}")

    def _place(self) -> dict[str, Any]:
        return {"backend": self.backend.name, "environment": environment(self.backend)}

    @cached_property
    def _described(self) -> list[Candidate]:
        return self._entrants(_never_prepared)

    def _entrants(self, prepare: Callable[[LaunchCandidate], Runner]) -> list[Candidate]:
        return [
            Candidate(
                candidate.name,
                partial(prepare, candidate),
                self.key,
                {
                    "summary": self.kernel.summary,
                    "index": index,
                    "tile": list(candidate.geometry.tile),
                    "threads": candidate.geometry.threads,
                    "score": candidate.score,
                    "boundedness": candidate.boundedness,
                    "bytes_per_group": candidate.bytes_per_group,
                    "ops_per_group": candidate.ops_per_group,
                },
                parameters=self._parameters(candidate),
                estimate=candidate.score,
            )
            for index, candidate in enumerate(self.candidates)
        ]

    def _parameters(self, candidate: LaunchCandidate) -> dict[str, Any]:
        """Its place in the space that the search explores."""
        tile = {f"tile{n}": size for n, size in enumerate(candidate.geometry.tile)}
        return {**tile, "threads": candidate.geometry.threads, **dict(candidate.options.knobs)}


def environment(backend: Backend) -> str:
    """All that a kernel's record depends on, besides the kernel."""
    facts = [backend.description(), backend.identity(), f"{backend.threads} threads"]
    return "; ".join([*facts, f"NumPy {np.__version__}", compiler_id(backend)])


def claim(job: str, kernels: Sequence[LaunchChoices]) -> AbstractContextManager[bool]:
    """Try to be the one who tunes these. Unlike the tuner's claim, it covers the checks before."""
    places = (part for each in kernels for part in (each.key, environment(each.backend)))
    return archive.claim(digest(job, *places))


def backed_by(launch: Launch, record: TuningRecord | None) -> Launch:
    """The launch of a record's winner, which answers for its failures and its speed."""
    if record is None or (measured := record.winner) is None:
        return launch
    # One record serves a range of sizes. Work can grow faster than the data, and caches run out.
    growth = elements_of(launch.arguments) / max((1, *record.sizes[-1:]))
    return launch._replace(winner=Winner(record, (measured.median_ns or 0) * max(1, growth) ** 2))


def elements_of(operands: Iterable[Any]) -> int:
    return sum(math.prod(each.shape) for each in operands if isinstance(each, (View, *ARRAY_TYPES)))


def _ban(record: TuningRecord, problem: BaseException) -> TuningRecord:
    amended = _tuner.ban(record, f"{type(problem).__name__}: {problem}")
    forget_all()
    return amended


def _never_prepared(candidate: LaunchCandidate) -> Runner:
    raise InternalError(f"looking up a record prepared {candidate.name}")
