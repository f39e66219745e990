"""`tunewright report [SCRIPT [ARGS]]`."""

from __future__ import annotations

import os
import shlex
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from tunewright.cli import output
from tunewright.cli import script as scripts
from tunewright.cli.collecting import NOTHING_CALLED, run_and_tune
from tunewright.cli.records import in_force
from tunewright.support import system

if TYPE_CHECKING:
    from tunewright.runtime.showing.page import Section

_ONLY_RECORDS = "source lines, rooflines, obligations and code need `tunewright report SCRIPT`"


def report(
    script: Annotated[str | None, typer.Argument(metavar="SCRIPT", help="A Python file.")] = None,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="ARGS", help="Passed on to the script.")
    ] = None,
    file: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The page to write.")
    ] = Path("tunewright-report.html"),
    budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time for each tuning.")
    ] = None,
) -> None:
    """Write one offline HTML page that shows what was chosen, and why.

    A script is run and tuned as by `tune`, and the exit status is its own. Without one, the page
    has the stored records.
    """
    from tunewright.cli import report_sections
    from tunewright.runtime.showing.page import Section

    changes = scripts.budget_setting(budget)
    file = file.absolute()  # The script may change the working folder.
    _check(file, script)
    if script is None:
        with output.errors_as_messages():
            sections = report_sections.of_stored(in_force())
        if not sections:
            output.fail("there are no tuning records yet; give a script to report on", 1)
        print(_write(file, "Stored records", [_ONLY_RECORDS], sections))
        return
    source = scripts.source_of(script)
    with scripts.keep_stdout() as stdout:
        ending, functions, autotuned = run_and_tune(script, source, arguments or [], changes)
        sections = [*map(Section, functions), *map(report_sections.of_autotuned, autotuned)]
        if sections:
            title = shlex.join([os.path.basename(script), *(arguments or [])])
            facts = [system.processor_name(), f"{system.thread_count()} threads"]
            warning = ending.problem and f"The script {ending.problem}, so this may not be all."
            print(_write(file, title, facts, sections, warning), file=stdout)
    if ending.problem:
        output.fail(f"{script} {ending.problem}", ending.status)
    if not sections:
        output.fail(f"{script} {NOTHING_CALLED}, so no page was written", 1)


def _check(file: Path, script: str | None) -> None:
    """Before minutes are spent on tuning."""
    if os.path.isdir(file):
        _cannot_write(file, "it is a folder")
    if not os.path.isdir(file.parent):
        _cannot_write(file, "there is no such folder")
    if not os.access(file if os.path.exists(file) else file.parent, os.W_OK):
        _cannot_write(file, "permission denied")
    if script and os.path.exists(script) and os.path.exists(file) and file.samefile(script):
        _cannot_write(file, "it is the script")


def _cannot_write(file: Path, reason: str | None) -> NoReturn:
    output.fail(f"cannot write the page {file}: {reason}", output.USAGE_ERROR)


def _write(
    file: Path, title: str, facts: list[str], sections: list[Section], warning: str | None = None
) -> str:
    from importlib.metadata import version

    from tunewright.backends.cpu import ceiling
    from tunewright.runtime.showing.page import page
    from tunewright.support.markup import counted

    made = [f"{datetime.now():%Y-%m-%d %H:%M}", f"version {version('tunewright')}"]
    text = page(title, [*made, *facts], sections, cache(ceiling.measure), warning)
    try:
        file.write_bytes(text.encode())
    except OSError as problem:
        _cannot_write(file, problem.strerror)
    return f"Wrote {file}, with {counted(len(sections), 'function')}."
