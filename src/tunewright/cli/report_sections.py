"""Makes a report's sections from tuning records alone."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tunewright.cli.objections import objection
from tunewright.graph.measuring import plan_records
from tunewright.runtime.measuring import launch_tuning
from tunewright.runtime.measuring.reports import FunctionReport
from tunewright.runtime.program import Label
from tunewright.runtime.showing.outline import Outline, Stage
from tunewright.runtime.showing.page import Section
from tunewright.tuning import TuningRecord

_Subject = tuple[str, str, str, str]
"""The function, the signature, the back end and the environment."""
_SHARED = "A kernel that several functions share stands under the one that tuned it."


def of_autotuned(record: TuningRecord) -> Section:
    return Section(
        _function(record.name, record.description, record), None, "reference", "candidate"
    )


def of_stored(records: Iterable[TuningRecord]) -> list[Section]:
    """Those that apply to this machine come first."""
    return sorted(_sections(records), key=lambda each: (bool(each.warning), *each.function[:2]))


def _sections(records: Iterable[TuningRecord]) -> Iterator[Section]:
    plans: dict[_Subject, list[TuningRecord]] = defaultdict(list)
    kernels: dict[_Subject, list[tuple[int, Stage]]] = defaultdict(list)
    for record in records:
        name, _, signature = record.description.rpartition(": ")
        rest = signature, record.backend, record.environment
        if record.name == plan_records.TUNER_NAME:
            plans[name, *rest].append(record)
        elif record.name == launch_tuning.TUNER_NAME:
            numbered = re.fullmatch(r"(.*)\.([0-9]{1,9})", name)
            function, step = (numbered[1], int(numbered[2])) if numbered else (name, 0)
            kernels[function, *rest].append((step, Stage(Label(name, record.backend), record)))
        else:
            yield of_autotuned(record)._replace(warning=_warning(record))
    for subject in plans.keys() | kernels.keys():
        name, signature, backend, _ = subject
        stages = tuple(stage for _, stage in sorted(kernels[subject], key=lambda each: each[0]))
        for plan in plans[subject]:
            outline = Outline(backend, stages, notes=(_SHARED,))
            function = _function(name, signature, plan)._replace(outline=outline)
            yield Section(function, _warning(plan))
        if not plans[subject] and (first := stages[0].record):
            median = None if stages[1:] else stages[0].median_ns
            function = FunctionReport(name, signature, (), median, outline=Outline(backend, stages))
            yield Section(function, _warning(first))


def _function(name: str, signature: str, record: TuningRecord) -> FunctionReport:
    median = record.winner.median_ns if record.winner else None
    return FunctionReport(name, signature, (), median, record.reference_ns, strategies=record)


def _warning(record: TuningRecord) -> str | None:
    reason = objection(record)
    return reason and f"This record does not apply here: {reason}."
