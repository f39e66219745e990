"""Runs a script so that all it calls is tuned, and gathers what came of that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tunewright.cli import script as scripts
from tunewright.runtime.measuring import reports
from tunewright.runtime.measuring.launch_tuning import TUNER_NAME
from tunewright.support import settings
from tunewright.tuning import TuningRecord, progress

NOTHING_CALLED = "called no @tw.jit function, kernel or autotuned function"


class Collected(NamedTuple):
    ending: scripts.Ending
    functions: list[reports.FunctionReport]
    autotuned: list[TuningRecord]


def run_and_tune(
    script: str, source: bytes, arguments: Sequence[str], changes: Mapping[str, Any]
) -> Collected:
    """`changes` are to the settings."""
    autotuned: dict[tuple[str, str, str], TuningRecord] = {}

    def note(event: progress.Event) -> None:
        if (record := event.record) and record.name != TUNER_NAME:
            subject = record.name, record.key, record.backend
            if record.source == "measured" or subject not in autotuned:
                autotuned[subject] = record

    with (
        settings.override(tune="explore", **changes),
        progress.listen(note),
        reports.collect() as collected,
    ):
        ending = scripts.run(script, source, arguments)
    return Collected(ending, _without_repeats(collected), list(autotuned.values()))


def _without_repeats(collected: list[reports.FunctionReport]) -> list[reports.FunctionReport]:
    """A function that is wrapped anew, say in a loop, reports each time. The first is kept."""
    unique: dict[object, reports.FunctionReport] = {}
    for report in collected:
        keys = tuple(kernel.record.key for kernel in report.kernels)
        unique.setdefault((report.name, report.signature, report.fallback, keys), report)
    return list(unique.values())
