"""`tunewright tune SCRIPT [ARGS]`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tunewright.cli import output, summary
from tunewright.cli import script as scripts
from tunewright.runtime import reports
from tunewright.runtime.launch_tuning import TUNER_NAME
from tunewright.support import settings
from tunewright.support.settings_sources import parse_all
from tunewright.tuning import TuningRecord, progress


def tune(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A Python file.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="ARGS", help="Passed on to the script.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time for each tuning.")
    ] = None,
    as_json: output.JsonFlag = False,
) -> None:
    """Run a script, tune the functions it calls, and show the winners.

    Later runs of the script find the winners in the cache. The exit status is the script's. With
    --json, what the script prints goes to standard error.
    """
    try:
        source = Path(script).read_bytes()
    except OSError as problem:
        output.fail(f"cannot read the script {script}: {problem.strerror}", output.USAGE_ERROR)
    with output.errors_as_messages():
        settings.current()  # A bad setting is the command's error, not the script's.
        changes = {} if budget is None else parse_all({"budget": budget}, "--budget")

    autotuned: dict[tuple[str, str, str], TuningRecord] = {}

    def note(event: progress.Event) -> None:
        if (record := event.record) and record.name != TUNER_NAME:
            subject = record.name, record.key, record.backend
            if record.source == "measured" or subject not in autotuned:
                autotuned[subject] = record

    with scripts.divert_stdout() if as_json else scripts.keep_stdout() as stdout:
        with (
            settings.override(tune="explore", **changes),
            progress.listen(note),
            reports.collect() as collected,
        ):
            ending = scripts.run(script, source, arguments or [])
        functions = _without_repeats(collected)
        if as_json:
            document = {"version": 1, "script": script, "exit_status": ending.status}
            document["functions"] = [report.to_dict() for report in functions]
            document["autotuned"] = [record.to_dict() for record in autotuned.values()]
            output.print_json(document, stdout)
        else:
            for report in functions:
                summary.show(report, output.console(stdout))
            for record in autotuned.values():
                summary.show_autotuned(record, output.console(stdout))

    if ending.problem:
        output.fail(f"{script} {ending.problem}", ending.status)
    if not functions and not autotuned:
        output.say(f"{script} called no @tw.jit function, kernel or autotuned function")


def _without_repeats(collected: list[reports.FunctionReport]) -> list[reports.FunctionReport]:
    """A function that is wrapped anew, say in a loop, reports each time. The first is kept."""
    unique: dict[object, reports.FunctionReport] = {}
    for report in collected:
        keys = tuple(kernel.record.key for kernel in report.kernels)
        unique.setdefault((report.name, report.signature, report.fallback, keys), report)
    return list(unique.values())
