"""`tunewright tune --scheduler ADDRESS SCRIPT [ARGS]`."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from tunewright.cli import output
from tunewright.cli import script as scripts
from tunewright.cli.collecting import NOTHING_CALLED
from tunewright.support import settings
from tunewright.tuning import offers
from tunewright.tuning.records.record import format_time

if TYPE_CHECKING:
    from tunewright.integrations.dask.spreading import Outcome


def tune_on_cluster(
    address: str, script: str, arguments: Sequence[str], budget: float | None, as_json: bool
) -> None:
    if not address.strip():  # Dask would start a cluster of its own.
        output.fail("--scheduler takes an address, such as tcp://head:8786", output.USAGE_ERROR)
    try:
        from tunewright.integrations.dask import jobs, spreading
    except ModuleNotFoundError as missing:
        cure = "pip install 'tunewright[dask]'"
        output.fail(f"--scheduler needs {missing.name}: {cure}", output.USAGE_ERROR)
    source, changes = scripts.source_of(script), scripts.budget_setting(budget)
    home = Path(script).resolve().parent
    with output.errors_as_messages():
        client = spreading.connect(address)
    with (
        client,
        tempfile.TemporaryDirectory(prefix="tunewright-") as spool,
        scripts.divert_stdout() if as_json else scripts.keep_stdout() as stdout,
    ):
        collector = jobs.Collector(Path(spool), home)
        with settings.override(tune="off", **changes), offers.taken_by(collector.take):
            # Waiting for threads shuts down every executor, and so Dask's too.
            ending = scripts.run(script, source, arguments, waits_for_threads=False)
        outcomes: list[Outcome] = []
        for outcome in () if ending.was_interrupted else spreading.spread(client, collector.jobs):
            outcomes.append(outcome)
            said = f"not tuned: {outcome.problem}" if outcome.problem else f"on {outcome.worker}"
            output.say(f"{outcome.job.function} {outcome.job.signature}: {said}")
        if as_json:
            document = {"version": 1, "script": script, "exit_status": ending.status}
            output.print_json(document | {"jobs": list(map(_plain, outcomes))}, stdout)
        else:
            _show(outcomes, stdout)
    if ending.problem:
        output.fail(f"{script} {ending.problem}", ending.status)
    if failures := sum(each.problem is not None for each in outcomes):
        output.fail(f"{failures} of {len(outcomes)} tunings were not done", 1)
    if not outcomes:
        output.say(f"{script} {NOTHING_CALLED}")


def _plain(outcome: Outcome) -> dict[str, Any]:
    job, environment, worker, record, problem = outcome
    about = {"function": job.function, "signature": job.signature, "environment": environment}
    return about | {"worker": worker, "problem": problem, "record": record and record.to_dict()}


def _show(outcomes: list[Outcome], stdout: TextIO) -> None:
    """A table for each kind of machine, since their times are not to be compared."""
    console = output.console(stdout)
    for environment in sorted({each.environment for each in outcomes if each.record}):
        table = output.table("function", "signature", "worker", "winner", "time", numeric=("time",))
        for job, own, worker, record, _ in outcomes:
            if record and own == environment:
                median = record.winner and record.winner.median_ns
                winner = record.selected + " (cached)" * (record.source == "cache")
                time = format_time(median) if median else ""
                table.add_row(job.function, job.signature, worker, winner, time)
        facts = [fact for fact in environment.split("; ") if len(fact) < 60]
        console.print(f"\n{'; '.join(facts)}", style="bold")
        console.print(table)
