"""Why a record would not be used here. Whether its function has changed shows only in a call."""

from __future__ import annotations

from tunewright.graph.measuring import plan_records
from tunewright.runtime.devices import backend_for
from tunewright.runtime.measuring import launch_tuning
from tunewright.support.errors import DeviceError
from tunewright.tuning import TuningRecord
from tunewright.tuning.autotune.environment import environment_of
from tunewright.tuning.records.surroundings import difference


def objection(record: TuningRecord) -> str | None:
    if reason := _to_its_environment(record):
        return reason
    if record.name == plan_records.TUNER_NAME and (reason := plan_records.refusal(record)):
        return reason
    if record.retired:
        return "it turned slower"
    if record.winner:
        return None
    is_banned = any(each.banned for each in record.benchmarks)
    return "its winner is banned" if is_banned else "its winner has no samples"


def _to_its_environment(record: TuningRecord) -> str | None:
    then = record.environment.split("; ")
    if any(fact.startswith("Python ") for fact in then):  # It is an autotuned function's.
        now = environment_of("cpu").split("; ")
        has_more = record.backend != "cpu" or then[-1].endswith(" in PyTorch")
    else:
        try:
            now = launch_tuning.environment(backend_for(record.backend)).split("; ")
        except DeviceError:
            return f"there is no device {record.backend}"
        has_more = record.name not in (plan_records.TUNER_NAME, launch_tuning.TUNER_NAME)
    # Only the user's own libraries, such as PyTorch, can name the rest.
    return difference(then[: len(now)] if has_more else then, now)
