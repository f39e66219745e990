"""`tunewright records list`."""

from __future__ import annotations

from typing import Any

import typer

from tunewright.cli import output
from tunewright.graph import plan_records
from tunewright.runtime import launch_tuning
from tunewright.runtime.devices import backend_for
from tunewright.support.errors import DeviceError
from tunewright.tuning import TuningRecord, archive
from tunewright.tuning.autotune.environment import environment_of
from tunewright.tuning.record import format_time

_COMPILED = {plan_records.TUNER_NAME: "plan", launch_tuning.TUNER_NAME: "kernel"}

app = typer.Typer(help="Show the stored tuning records.", no_args_is_help=True)


@app.command("list")
def list_records(as_json: output.JsonFlag = False) -> None:
    """List each stored winner, and whether it applies to this machine."""
    with output.errors_as_messages():
        rows = sorted(map(_row, archive.all_records()), key=_order)
    if as_json:
        output.print_json({"version": 1, "records": rows})
    elif not rows:
        print("There are no tuning records yet. `tunewright tune SCRIPT` makes some.")
    else:
        table = output.table(
            "function", "signature", "winner", "time", "applies", numeric=("time",)
        )
        for row in rows:
            time = format_time(row["median_ns"]) if row["median_ns"] else ""
            applies = "yes" if row["applies"] else f"no: {row['reason']}"
            table.add_row(row["function"], row["signature"], row["winner"], time, applies)
        output.console().print(table)


def _row(record: TuningRecord) -> dict[str, Any]:
    function, signature = record.name, record.description
    if record.name in _COMPILED:
        function, _, signature = record.description.rpartition(": ")
    reason = _objection(record)
    return {
        "function": function,
        "kind": _COMPILED.get(record.name, "autotune"),
        "signature": signature,
        "winner": record.selected,
        "median_ns": record.winner and record.winner.median_ns,
        "applies": reason is None,
        "reason": reason,
        "record": record.to_dict(),
    }


def _order(row: dict[str, Any]) -> tuple[object, ...]:
    return (
        not row["applies"],
        row["function"],
        row["record"]["sizes"],
        row["signature"],
        row["kind"],
    )


def _objection(record: TuningRecord) -> str | None:
    """Whether the function's code has changed since can be told only when it is called."""
    then = record.environment.split("; ")
    if record.name in _COMPILED:
        try:
            now = launch_tuning.environment(backend_for(record.backend)).split("; ")
        except DeviceError:
            return f"there is no device {record.backend}"
    else:
        now = environment_of("cpu").split("; ")
        if record.backend != "cpu":  # Only the user's own GPU library can name the rest.
            then = then[: len(now)]
    if gone := [fact for fact in then if fact not in now]:
        only_compiler = gone == then[-1:] and record.name in _COMPILED
        return "made by another Tunewright" if only_compiler else f"made with {gone[0]}"
    if added := [fact for fact in now if fact not in then]:
        return f"made without {added[0]}"
    if record.name == plan_records.TUNER_NAME and record.checksum != plan_records.planner_id():
        return "made by another Tunewright"
    if record.retired:
        return "it turned slower"
    return None if record.winner else "its winner is banned"
