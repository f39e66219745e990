"""What a tuning found: one benchmark per candidate, and the choice made from them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tunewright.support.digest import digest
from tunewright.tuning.candidate import JSON, NO_DETAILS, Candidate, canonical

FORMAT = 1
Status = Literal["ok", "wrong", "failed", "timeout", "skipped"]


def address_of(name: str, key: str, backend: str, environment: str) -> str:
    """Where a record is kept. Machines that share a home folder each keep their own."""
    return digest(name, key, backend, environment)


class Benchmark(NamedTuple):
    """How one candidate did on one input. `largest_error` is absolute, against the reference."""

    name: str
    status: Status
    reason: str = ""
    median_ns: float | None = None
    sample_count: int = 0
    largest_error: float | None = None
    key: str = ""
    backend: str = ""
    description: str = ""
    fingerprint: str = ""
    details: Mapping[str, JSON] = NO_DETAILS
    banned: bool = False
    low_ns: float | None = None
    high_ns: float | None = None
    """With `low_ns`, the quartiles of the samples, if there are several."""

    @property
    def is_open(self) -> bool:
        """Whether another try could end otherwise. Any error may have been a passing one."""
        return self.status in ("skipped", "failed", "timeout") and not self.banned

    def difference_from(self, candidate: Candidate) -> str | None:
        """How the candidate has changed since this was measured, if it has."""
        if self.fingerprint != candidate.fingerprint:
            return "its code has changed"
        for field in sorted({*self.details, *candidate.details}):
            then, now = canonical(self.details.get(field)), canonical(candidate.details.get(field))
            # Other programs save a bundle's 2.0 as 2.
            if then != now and json.loads(then) != json.loads(now):
                return f"its {field} was {then} and is now {now}"
        return None


class Choice(NamedTuple):
    name: str
    source: Literal["measured", "declared"]


class TuningRecord(NamedTuple):
    """The outcome for one key. `declared` is the default: the choice made without measuring.

    Records of one `family` differ only in their `sizes`. A `retired` one is to be tuned again.
    One that is not `complete` left candidates untried or failing, with `budget` seconds to spend.
    The candidates of a jit function are its strategies, and `kernels` has the winner's records.
    """

    name: str
    key: str
    backend: str
    declared: str
    selected: str
    source: Literal["measured", "cache", "declared"]
    benchmarks: tuple[Benchmark, ...] = ()
    reference_ns: float | None = None
    description: str = ""
    environment: str = ""
    checksum: str = ""
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    family: str = ""
    sizes: tuple[int, ...] = ()
    retired: bool = False
    complete: bool = True
    budget: float = 0.0
    kernels: tuple[TuningRecord, ...] = ()

    @property
    def place(self) -> tuple[str, str, str, str]:
        """A later record with the same place replaces it."""
        return self.name, self.key, self.backend, self.environment

    @property
    def address(self) -> str:
        return address_of(*self.place)

    @property
    def winner(self) -> Benchmark | None:
        """The benchmark of the selected candidate, if it was measured."""
        return next((each for each in self._timed() if each.name == self.selected), None)

    def fastest(self) -> Choice:
        """The least median for this key and back end, or else the declared candidate.

        `selected` can differ: the default keeps its place against a gain within the noise.
        """
        best = min(self._timed(), key=lambda each: each.median_ns or 0.0, default=None)
        return Choice(best.name, "measured") if best else Choice(self.declared, "declared")

    def ranking(self) -> list[str]:
        """The candidates that worked: the selected one, then the rest from fastest to slowest."""
        timed = sorted(self._timed(), key=lambda b: (b.name != self.selected, b.median_ns or 0.0))
        return [each.name for each in timed]

    def banning(self, name: str, reason: str) -> TuningRecord:
        """This record with a candidate ruled out, and the next best selected in its place."""
        benchmarks = tuple(
            each._replace(status="failed", reason=f"banned: {reason}", banned=True)
            if each.name == name
            else each
            for each in self.benchmarks
        )
        record = self._replace(benchmarks=benchmarks)
        if ranking := record.ranking():
            return record._replace(selected=ranking[0])
        return record._replace(selected=self.declared, source="declared")

    def refusal(self, candidates: Sequence[Candidate]) -> str | None:
        """Why the selected candidate cannot be applied to today's candidates; None if it can."""
        today = next((each for each in candidates if each.name == self.selected), None)
        if today is None:
            return "it is no longer a candidate"
        if self.winner is None:
            return "it has no samples for this key and back end"
        return self.winner.difference_from(today)

    def summary(self) -> str:
        subject = " ".join(filter(None, [self.name, self.description]))
        lines = [f"{subject} on {self.backend}: {self.selected} ({self.source})"]
        width = max((len(each.name) for each in self.benchmarks), default=0)
        for each in self.benchmarks:
            mark = "*" if each.name == self.selected else " "
            facts = [each.status, each.reason]
            if each.median_ns is not None:
                facts.insert(1, f"{format_time(each.median_ns)} ({each.sample_count} samples)")
            lines.append(f"  {mark} {each.name:<{width}}  {'  '.join(filter(None, facts))}")
        if self.reference_ns is not None:
            lines.append(f"  reference: {format_time(self.reference_ns)}")
        lines += (f"  note: {note}" for note in self.notes)
        for kernel in self.kernels:
            lines += (f"  {line}" for line in f"kernel {kernel.summary()}".splitlines())
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from tunewright.tuning.records.record_view import for_notebook

        return for_notebook(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for `json.dumps`."""
        benchmarks = [each._asdict() for each in self.benchmarks]
        fields = {"format": FORMAT, **self._asdict(), "benchmarks": benchmarks}
        fields["kernels"] = [each.to_dict() for each in self.kernels]
        return dict(json.loads(canonical(fields)))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> TuningRecord:
        """The reverse of `to_dict`. Raises `ValueError` for anything else."""
        try:
            fields = {**data, "notes": tuple(data["notes"]), "sizes": tuple(data.get("sizes", ()))}
            if (version := fields.pop("format")) != FORMAT:
                raise ValueError(f"the tuning record has format {version!r}, not {FORMAT}")
            fields["benchmarks"] = tuple(Benchmark(**each) for each in data["benchmarks"])
            fields["kernels"] = tuple(map(cls.from_dict, data.get("kernels", ())))
            return cls(**fields)
        except (KeyError, TypeError) as problem:
            raise ValueError(f"not a tuning record: {problem!r}") from None

    def _timed(self) -> list[Benchmark]:
        own = (b for b in self.benchmarks if (b.key, b.backend) == (self.key, self.backend))
        return [b for b in own if b.status == "ok" and b.sample_count > 0]


def format_time(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.2f} {unit}"
    return f"{nanoseconds:.0f} ns"
