"""What `tw.verify` returns."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tunewright.proofs.solver import Status


@dataclass(frozen=True)
class Finding:
    """An obligation, and what came of it."""

    claim: str
    status: Status
    counterexample: Mapping[str, int] | None
    """Sizes and indices at which the claim is false, if it is refuted."""
    reason: str
    """What goes wrong, or why the claim is undecided. Empty if it is proved."""
    kernel_id: str
    smtlib: str = field(repr=False)

    def __str__(self) -> str:
        lines = [f"{self.status:<8} {self.claim}"]
        lines += [self.reason] if self.reason else []
        if self.counterexample:
            lines.append(", ".join(f"{name} = {n}" for name, n in self.counterexample.items()))
        return "\n         ".join(lines)


@dataclass(frozen=True)
class KernelProof:
    name: str
    id: str
    """That of the compiled kernel."""
    launch: str
    """The target and the candidate."""
    preconditions: tuple[str, ...]
    obligations: tuple[Finding, ...]
    unclaimed: tuple[str, ...] = ()
    """Products in a form about which nothing is claimed."""

    def __str__(self) -> str:
        body = [*(f"given    {each}" for each in self.preconditions), *map(str, self.obligations)]
        body += [f"no claim {each}" for each in self.unclaimed]
        indented = "\n".join(body).replace("\n", "\n    ")
        return f"{self.name} {self.id[:16]} on {self.launch}\n    {indented}"


@dataclass(frozen=True, repr=False)
class Certificate:
    name: str
    kernels: tuple[KernelProof, ...]

    @property
    def obligations(self) -> tuple[Finding, ...]:
        return tuple(each for kernel in self.kernels for each in kernel.obligations)

    @property
    def preconditions(self) -> tuple[str, ...]:
        return tuple(each for kernel in self.kernels for each in kernel.preconditions)

    @property
    def ok(self) -> bool:
        """Whether every obligation is proved."""
        return all(each.status == "proved" for each in self.obligations)

    def __bool__(self) -> bool:
        return self.ok

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes one SMT-LIB file for each obligation, and gives their paths in that order."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        paths, counts = [], Counter[str]()
        for each in self.obligations:
            counts[each.kernel_id] += 1
            paths.append(Path(folder, f"{each.kernel_id[:16]}-{counts[each.kernel_id]:03}.smt2"))
            paths[-1].write_text(each.smtlib, encoding="ascii")
        return paths

    def _summary(self) -> str:
        counts = Counter(each.status for each in self.obligations)
        tally = ", ".join(f"{n} {status}" for status, n in sorted(counts.items()))
        if left := sum(len(kernel.unclaimed) for kernel in self.kernels):
            tally += f"; no claim about {left} product{'s' * (left > 1)}"
        return f"{self.name}: {tally or 'no kernel runs, so there is nothing to prove'}"

    def __repr__(self) -> str:
        return f"<certificate of {self._summary()}>"

    def __str__(self) -> str:
        return "\n".join([self._summary(), *map(str, self.kernels)])
