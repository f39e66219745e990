"""Carries what tuning a whole function came to, from `jit` to whoever wants to show it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from tunewright.runtime.showing.outline import Outline
    from tunewright.tuning.records.record import TuningRecord

BUDGET = 0.2
"""Seconds for each timing in a report."""


class KernelReport(NamedTuple):
    summary: str
    record: TuningRecord


class FunctionReport(NamedTuple):
    """One function on one signature. `fallback` is why it ran in plain NumPy, if it did."""

    name: str
    signature: str
    kernels: tuple[KernelReport, ...]
    median_ns: float | None
    numpy_ns: float | None = None
    largest_error: float | None = None
    fallback: str | None = None
    strategies: TuningRecord | None = None
    outline: Outline | None = None

    def to_dict(self) -> dict[str, Any]:
        kernels = [{"summary": k.summary, "record": k.record.to_dict()} for k in self.kernels]
        strategies = self.strategies and self.strategies.to_dict()
        fields = {name: value for name, value in self._asdict().items() if name != "outline"}
        return {**fields, "kernels": kernels, "strategies": strategies}


_collectors: dict[object, list[FunctionReport]] = {}
_reported: set[Hashable] = set()


@contextmanager
def collect() -> Iterator[list[FunctionReport]]:
    """A list that receives the reports of every thread until the block ends."""
    token = object()
    reports = _collectors[token] = []
    _reported.clear()
    try:
        yield reports
    finally:
        del _collectors[token]


def wanted() -> bool:
    """Whether anyone collects. A report costs timings, so none is made otherwise."""
    return bool(_collectors)


def is_first(subject: Hashable) -> bool:
    """Whether the collectors have yet to hear of it. From now on they count as told."""
    is_new = subject not in _reported
    _reported.add(subject)
    return is_new


def publish(report: FunctionReport) -> None:
    for reports in list(_collectors.values()):
        reports.append(report)
