"""The suite's results, as Markdown and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from benchmarks.functions.contestants import CONTESTANTS
from benchmarks.functions.race import Entry, Outcome
from benchmarks.functions.scores import entry, geometric_means, scores
from benchmarks.functions.startup import Startup
from benchmarks.harness.tables import duration, megabytes, percent, quotient, ratio, table
from tunewright.backends.cpu.ceiling import METHOD, Ceiling

_TITLES = [contestant.title for contestant in CONTESTANTS.values()]
_SPEED_SCORES = {
    "untuned": "untuned score",
    "tuned": "tuned score",
    "untuned_over_tuned": "untuned / tuned",
    "own_product_over_blas": "NumPy / BLAS off",
}


@dataclass
class Report:
    outcomes: list[Outcome] = field(default_factory=list)
    very_first_compile_s: dict[str, float] = field(default_factory=dict)
    ceiling: Ceiling | None = None
    startup: Startup | None = None
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            "workloads": {
                outcome.workload.name: {
                    "flops": outcome.workload.flops,
                    "data_bytes": outcome.data_bytes,
                    "contestants": {name: asdict(e) for name, e in outcome.entries.items()},
                    "scores": scores(outcome, self.ceiling),
                }
                for outcome in self.outcomes
            },
            "geometric_means": geometric_means(self.outcomes),
            "very_first_compile_s": self.very_first_compile_s,
            "ceiling": self.ceiling and {**asdict(self.ceiling), "method": METHOD},
            "startup": self.startup and asdict(self.startup),
            "notes": self.notes,
        }

    def markdown(self) -> str:
        parts = [*self._speed(), *self._first_call(), *self._memory(), *self._ceiling()]
        parts += self._startup()
        if self.notes:
            parts += ["## Notes", "\n".join(f"- {note}" for note in self.notes)]
        return "\n\n".join(parts)

    def _any(self, figure: str) -> bool:
        entries = (e for outcome in self.outcomes for e in outcome.entries.values())
        return any(getattr(e, figure) is not None for e in entries)

    def _speed(self) -> Iterator[str]:
        if not self._any("median_s"):
            return
        rows = [
            [outcome.workload.name]
            + [_time_cell(entry(outcome, name)) for name in CONTESTANTS]
            + [ratio(scores(outcome, None)[key]) for key in _SPEED_SCORES]
            for outcome in self.outcomes
        ]
        rows += [
            [f"geometric mean, {group}"]
            + [""] * len(CONTESTANTS)
            + [ratio(means.get(key)) for key in _SPEED_SCORES]
            for group, means in geometric_means(self.outcomes).items()
            if any(means.values())
        ]
        yield "## Warm calls"
        yield (
            "A score is the fastest peer's time divided by Tunewright's. PyTorch's own op runs "
            "another formula, so it is not counted as a peer."
        )
        yield table(["workload", *_TITLES, *_SPEED_SCORES.values()], rows)

    def _first_call(self) -> Iterator[str]:
        names = [name for name, c in CONTESTANTS.items() if c.peer_compiler or c.role == "ours"]
        rows = [
            [outcome.workload.name]
            + [duration(entry(outcome, name).first_call_s) for name in names]
            + [ratio(scores(outcome, None)["first_call_over_compile"])]
            for outcome in self.outcomes
        ]
        if not any(any(row[1:]) for row in rows):
            return
        if self.very_first_compile_s:
            very_first = [duration(self.very_first_compile_s.get(name)) for name in names]
            rows.append(["very first compile", *very_first, ""])
        yield "## First call, with empty caches"
        yield (
            "Tunewright starts each workload in a new process, and the tuned times include tuning. "
            "A peer has compiled a trivial function before, which is its very first compile."
        )
        titles = [CONTESTANTS[name].title for name in names]
        yield table(["workload", *titles, "torch.compile / untuned"], rows)

    def _memory(self) -> Iterator[str]:
        if not self._any("extra_bytes"):
            return
        rows = [
            [outcome.workload.name, megabytes(outcome.data_bytes)]
            + [megabytes(entry(outcome, name).extra_bytes) for name in CONTESTANTS]
            + [percent(scores(outcome, None)["tuned_extra_memory"])]
            for outcome in self.outcomes
        ]
        yield "## Peak memory beyond inputs and output"
        yield (
            "The growth of resident memory in a peer's warm call. For Tunewright it is that of a "
            "second process's first call, so tracing, loaded code and pooled buffers all count."
        )
        yield table(["workload", "inputs and output", *_TITLES, "tuned, share"], rows)

    def _ceiling(self) -> Iterator[str]:
        if self.ceiling is None:
            return
        yield "## Share of the machine's ceiling"
        yield (
            f"The ceilings are {self.ceiling.float32_gflops:.0f} GFLOP/s in float32 and "
            f"{self.ceiling.read_gb_per_s:.1f} GB/s read from memory: {METHOD}."
        )
        if self._any("median_s"):
            yield (
                "A workload's ceiling is the longer of its arithmetic at the first rate and one "
                "pass over its inputs and output at the second. Elementary functions are not "
                "counted, and data that stays in cache can pass 100%."
            )
            headings = ["workload", "bound by", "fastest peer", "tuned"]
            yield table(headings, [_ceiling_row(o, self.ceiling) for o in self.outcomes])

    def _startup(self) -> Iterator[str]:
        if (startup := self.startup) is None:
            return
        slowdown = ratio(quotient(startup.warm_s, startup.numpy_s))
        counts = [str(startup.compiles), str(startup.tunings)]
        yield "## Start-up"
        yield table(
            ["process", "start to first result", "ratio", "compiles", "tunings"],
            [
                ["import NumPy", duration(startup.numpy_s), "", "", ""],
                ["softmax, warm cache", duration(startup.warm_s), slowdown, *counts],
            ],
        )


def _time_cell(measured: Entry) -> str:
    return measured.failure.partition(":")[0] if measured.failure else duration(measured.median_s)


def _ceiling_row(outcome: Outcome, ceiling: Ceiling) -> list[str]:
    arithmetic = ceiling.least_seconds(outcome.workload.flops, 0)
    bound = "arithmetic" if arithmetic > ceiling.least_seconds(0, outcome.data_bytes) else "memory"
    shares = scores(outcome, ceiling)
    keys = ("peer_share_of_ceiling", "tuned_share_of_ceiling")
    return [outcome.workload.name, bound, *(percent(shares[key]) for key in keys)]
