"""The ratios that are drawn from the measurements, and their tables."""

from __future__ import annotations

import statistics
from dataclasses import asdict, dataclass, field
from typing import Any

from benchmarks.harness.entries import Entry
from benchmarks.harness.tables import duration, quotient, ratio, table
from benchmarks.kernels.contestants import CONTESTANTS
from benchmarks.kernels.workloads import GROUPS

# A title, and the contestants whose times are divided.
_RATIOS = {
    "Numba / untuned": ("numba", "untuned"),
    "Numba / tuned": ("numba", "tuned"),
    "Warp / tuned": ("warp", "tuned"),
    "BLAS / tuned": ("blas", "tuned"),
    "PyTorch / tuned": ("torch", "tuned"),
    "tuned / unchecked": ("tuned", "unchecked"),
}
_METHOD = """\
Outputs are allocated beforehand, but for PyTorch's. Untuned and tuned check every index; unchecked
is tuned too. Numba has parallel=True and fastmath=True, except for the launch, and calls SciPy's
BLAS in matmul and attention. Warp uses one core. NumPy's BLAS leaves out matmul's epilogue. Monte
Carlo uses each contestant's own random numbers."""


@dataclass
class Report:
    entries: dict[str, dict[str, Entry]] = field(default_factory=dict)  # By workload, contestant.
    notes: list[str] = field(default_factory=list)

    def ratios(self) -> dict[str, dict[str, float | None]]:
        rows = {}
        for workload, entries in self.entries.items():
            seconds = {name: entry.median_s for name, entry in entries.items()}
            rows[workload] = {
                title: quotient(seconds.get(top), seconds.get(bottom))
                for title, (top, bottom) in _RATIOS.items()
            }
        # A mean that lacks an example would flatter, so it is not given.
        if set(GROUPS["examples"]) <= set(rows):
            columns = {key: [rows[name][key] for name in GROUPS["examples"]] for key in _RATIOS}
            rows["geometric mean of the examples"] = {
                title: None if None in column else statistics.geometric_mean(column)
                for title, column in columns.items()
            }
        return rows

    def markdown(self) -> str:
        ratios = [[name, *map(ratio, row.values())] for name, row in self.ratios().items()]
        sections = [
            "## Kernels: a warm call",
            self._times("median_s"),
            _METHOD,
            "## Kernels: ratios of times",
            table(["workload", *_RATIOS], ratios),
            "## Kernels: the first call, with an empty cache",
            self._times("first_call_s"),
            *self.notes,
        ]
        return "\n\n".join(sections) + "\n"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"ratios": self.ratios()}

    def _times(self, figure: str) -> str:
        def cell(entry: Entry) -> str:
            return (
                entry.failure.partition(":")[0]
                if entry.failure
                else duration(getattr(entry, figure))
            )

        rows = [
            [workload, *(cell(entries.get(name, Entry())) for name in CONTESTANTS)]
            for workload, entries in self.entries.items()
        ]
        return table(["workload", *(each.title for each in CONTESTANTS.values())], rows)
