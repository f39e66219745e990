"""The `tunewright` command and its list of subcommands."""

from __future__ import annotations

from typing import Annotated

import typer

from tunewright.cli import cache, records
from tunewright.cli.devices import devices
from tunewright.cli.report import report
from tunewright.cli.tune import tune

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# Everything after the script's name belongs to the script, even "--help".
app.command(context_settings={"allow_interspersed_args": False})(tune)
app.command(context_settings={"allow_interspersed_args": False})(report)
app.command()(devices)
app.add_typer(records.app, name="records")
app.add_typer(cache.app, name="cache")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tunewright {version('tunewright')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Turn NumPy functions into fused, tuned machine code."""
