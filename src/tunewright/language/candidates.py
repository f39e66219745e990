"""A variant's launch candidates on one back end, with its `tw.choice` values among them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tunewright.backends.protocol import Backend, LoadedKernel
from tunewright.backends.records import (
    AddressType,
    CompiledKernel,
    ExecutionMode,
    LaunchCandidate,
)
from tunewright.ir.analysis import use_counts, volume
from tunewright.ir.nodes import Block, Loop, Print, Store, Value, walk
from tunewright.ir.passes.tile_sizes import open_spans
from tunewright.language.variant import Variant, Version
from tunewright.runtime.compile_cache import candidates_for, compile_kernel, load_kernel
from tunewright.runtime.kernel import Kernel
from tunewright.runtime.measuring.launch_tuning import LaunchChoices
from tunewright.support.digest import digest
from tunewright.support.errors import CompileError


@dataclass(frozen=True)
class KernelCandidate(LaunchCandidate):
    choices: tuple[object, ...] = field(default=(), compare=False)
    """The value of each `tw.choice`."""
    label: str = ""
    """Those values in words, which tell the versions of one kernel apart."""

    @property
    def name(self) -> str:
        return f"{super().name} {self.label}".rstrip()


class KernelChoices(LaunchChoices):
    """A launch takes an argument for each of `operands`, of which a candidate picks its own."""

    def __init__(
        self, variant: Variant, backend: Backend, mode: ExecutionMode, pinned: Any = None
    ) -> None:
        self.variant, self.mode = variant, mode
        # A shadow's elements are larger than those that the signature was measured in.
        address: AddressType = "int64" if variant.is_large or variant.shadows else "int32"
        self._versions: dict[str, Version] = {}
        for version in variant.versions:
            label = _label(version.picks)
            while label in self._versions:
                label += "'"
            self._versions[label] = version
        self._kernels = {k: Kernel(v.definition, address, mode) for k, v in self._versions.items()}
        super().__init__(next(iter(self._kernels.values())), backend)
        self.operands = tuple(dict.fromkeys(n for v in variant.versions for n in v.operands))
        if pinned is not None:
            self.candidates = [self._fitted(pinned)]
            self.decline("a candidate is pinned")

    def _rank(self) -> Sequence[LaunchCandidate]:
        found = [each for label in self._versions for each in self._ranked(label)]
        # The model cannot judge what a choice stands for, so the first options stay the default.
        floored = (replace(each, score=max(each.score, found[0].score)) for each in found)
        return sorted(floored, key=lambda each: each.score)

    def _ranked(self, label: str) -> Iterator[KernelCandidate]:
        for each in candidates_for(self._kernels[label], self.backend):
            yield KernelCandidate(**vars(each), choices=self._versions[label].picks, label=label)

    def _fitted(self, candidate: KernelCandidate) -> KernelCandidate:
        """A candidate that was listed for other arguments serves if the kernel has its form."""
        if candidate.label in self._versions:
            if any(each.options == candidate.options for each in self._ranked(candidate.label)):
                return candidate
            spans = open_spans(self._versions[candidate.label].definition)
            if len(spans) == len(candidate.geometry.tile) > 0:
                return candidate
        raise CompileError(
            f"the candidate '{candidate.name}' does not fit {self.kernel.name} with these "
            "arguments; take one from its `candidates` for them"
        )

    @cached_property
    def key(self) -> str:
        ids = [kernel.id for kernel in self._kernels.values()]
        return digest(*ids) if ids[1:] else ids[0]

    @cached_property
    def reduction_length(self) -> int:
        return max(_most_terms(kernel.definition.body, 1, 1) for kernel in self._kernels.values())

    @cached_property
    def atomics(self) -> list[Store]:
        statements = (s for k in self._kernels.values() for s in walk(k.definition.body))
        own = (s for s in statements if isinstance(s, Store) and s.atomic)
        shadows = {
            parameter
            for version in self._versions.values()
            for parameter, name in zip(version.definition.parameters, version.operands, strict=True)
            if name in self.variant.shadows
        }
        return [store for store in own if store.array not in shadows]

    @cached_property
    def depends_on_order(self) -> bool:
        """Whether two right runs may differ by more than rounding."""
        used = {value for k in self._kernels.values() for value in use_counts(k.definition.body)}
        return any(s.atomic in ("exchange", "cas") or s.previous in used for s in self.atomics)

    def _taken(self, candidate: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        given: Mapping[str, Any] = dict(zip(self.operands, arguments, strict=True))
        return tuple(given[name] for name in self._versions[candidate.label].operands)

    def load(self, candidate: Any) -> LoadedKernel:
        kernel = self._kernels[candidate.label]
        if any(isinstance(statement, Print) for statement in walk(kernel.definition.body)):
            from tunewright.language.printing import Twins

            return Twins(kernel, self.backend, candidate.options)
        return load_kernel(kernel, self.backend, candidate.options)

    def _kernel_of(self, candidate: Any) -> Kernel:
        return self._kernels[candidate.label]

    def _parameters(self, candidate: Any) -> dict[str, Any]:
        picks = {f"choice{n}": _label([pick]) for n, pick in enumerate(candidate.choices)}
        return super()._parameters(candidate) | picks

    def compile(self, candidate: Any) -> CompiledKernel:
        return compile_kernel(self._kernels[candidate.label], self.backend, candidate.options)


def _label(picks: Sequence[object]) -> str:
    """It must be the same in every process, which the `repr` of a function is not."""

    def spelt(pick: object) -> str:
        if isinstance(pick, tuple):
            return f"({','.join(map(spelt, pick))})"
        if pick is None or isinstance(pick, int | float | str | np.generic | np.dtype):
            return str(pick)
        return str(getattr(pick, "__name__", type(pick).__name__))

    return f"choice={','.join(map(spelt, picks))}" if picks else ""


def _most_terms(block: Block, in_turn: int, in_all: int) -> int:
    """The most terms that may meet in one sum, given the steps of the loops around the block."""
    most = in_turn
    for statement in block:
        if isinstance(statement, Loop):
            steps = math.prod(span.hint for span in statement.spans)
            ordered = in_turn if statement.parallel else in_turn * steps
            most = max(most, _most_terms(statement.body, ordered, in_all * steps))
        elif isinstance(statement, Value):
            most = max(most, volume(statement.over))
        elif isinstance(statement, Store) and statement.atomic:
            most = max(most, in_all)
    return most
