"""Chooses among a kernel's launch candidates, from the tuner's records or by measuring."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tunewright.backends.protocol import Backend
from tunewright.backends.records import CompiledKernel, LaunchCandidate
from tunewright.ir.analysis import longest_reduction
from tunewright.runtime.compile_cache import candidates_for, compile_kernel, load_kernel
from tunewright.runtime.kernel import Kernel, compiler_id
from tunewright.runtime.program import Launch
from tunewright.support.errors import InternalError
from tunewright.tuning import Candidate, Tuner, TuningRecord

Runner = Callable[..., object]

# One tuner serves all kernels, so that equal kernels in different functions share their records.
_tuner = Tuner("kernel")


class LaunchChoices:
    def __init__(self, kernel: Kernel, backend: Backend) -> None:
        self.kernel = kernel
        self.backend = backend
        self.candidates = self._rank()

    def _rank(self) -> Sequence[LaunchCandidate]:
        return candidates_for(self.kernel, self.backend)

    @property
    def key(self) -> str:
        """What its tuning record is kept under."""
        return self.kernel.id

    @property
    def reduction_length(self) -> int:
        return longest_reduction(self.kernel.definition.body)

    def is_final(self, record: TuningRecord | None) -> bool:
        """Whether tuning has nothing to add to the record."""
        return record is not None and record.source != "declared"

    def launch(self, candidate: LaunchCandidate, arguments: tuple[Any, ...]) -> Launch:
        loaded = load_kernel(self.kernel, self.backend, candidate.options)
        return Launch(loaded, arguments, candidate.geometry.threads, candidate.score)

    def compile(self, candidate: LaunchCandidate) -> CompiledKernel:
        return compile_kernel(self.kernel, self.backend, candidate.options)

    def chosen(self, record: TuningRecord | None) -> LaunchCandidate:
        named = (c for c in self.candidates if record and c.name == record.selected)
        return next(named, self.candidates[0])

    def stored(self) -> TuningRecord | None:
        entrants = self._entrants(_never_prepared)
        return _tuner.lookup(
            self.key, entrants, backend=self.backend.name, environment=self._environment()
        )

    def tune(
        self,
        prepare: Callable[[LaunchCandidate], Runner],
        reference: Runner,
        arguments: Sequence[Any],
        budget: float,
        notes: tuple[str, ...] = (),
    ) -> TuningRecord:
        """Candidates run on copies of the arguments, and must do what the reference does."""
        return _tuner.tune(
            self.key,
            self._entrants(prepare),
            reference,
            tuple(arguments),
            budget=budget,
            reduction_length=self.reduction_length,
            description=self.kernel.name,
            notes=notes,
            backend=self.backend.name,
            environment=self._environment(),
        )

    def _environment(self) -> str:
        backend = self.backend
        facts = [backend.description(), backend.identity(), f"{backend.threads} threads"]
        return "; ".join([*facts, f"NumPy {np.__version__}", compiler_id()])

    def _entrants(self, prepare: Callable[[LaunchCandidate], Runner]) -> list[Candidate]:
        return [
            Candidate(
                candidate.name,
                partial(prepare, candidate),
                self.key,
                {
                    "index": index,
                    "tile": list(candidate.geometry.tile),
                    "threads": candidate.geometry.threads,
                    "score": candidate.score,
                    "boundedness": candidate.boundedness,
                    "bytes_per_group": candidate.bytes_per_group,
                    "ops_per_group": candidate.ops_per_group,
                },
            )
            for index, candidate in enumerate(self.candidates)
        ]


def _never_prepared(candidate: LaunchCandidate) -> Runner:
    raise InternalError(f"looking up a record prepared {candidate.name}")
