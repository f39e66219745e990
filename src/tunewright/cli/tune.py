"""`tunewright tune SCRIPT [ARGS]`."""

from __future__ import annotations

from typing import Annotated

import typer

from tunewright.cli import output, summary
from tunewright.cli import script as scripts
from tunewright.cli.cluster import tune_on_cluster
from tunewright.cli.collecting import NOTHING_CALLED, run_and_tune


def tune(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A Python file.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="ARGS", help="Passed on to the script.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time for each tuning.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Tune on this Dask cluster's workers.")
    ] = None,
    as_json: output.JsonFlag = False,
) -> None:
    """Run a script, tune the functions it calls, and show the winners.

    Later runs of the script find the winners in the cache. The exit status is the script's. With
    --json, what the script prints goes to standard error.
    """
    if scheduler is not None:
        tune_on_cluster(scheduler, script, arguments or [], budget, as_json)
        return
    source, changes = scripts.source_of(script), scripts.budget_setting(budget)

    with scripts.divert_stdout() if as_json else scripts.keep_stdout() as stdout:
        ending, functions, autotuned = run_and_tune(script, source, arguments or [], changes)
        if as_json:
            document = {"version": 1, "script": script, "exit_status": ending.status}
            document["functions"] = [report.to_dict() for report in functions]
            document["autotuned"] = [record.to_dict() for record in autotuned]
            output.print_json(document, stdout)
        else:
            for report in functions:
                summary.show(report, output.console(stdout))
            for record in autotuned:
                summary.show_autotuned(record, output.console(stdout))

    if ending.problem:
        output.fail(f"{script} {ending.problem}", ending.status)
    if not functions and not autotuned:
        output.say(f"{script} {NOTHING_CALLED}")
