"""How every subcommand writes tables, JSON and errors."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, NoReturn, TextIO

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from tunewright.support.errors import ConfigError, Error

USAGE_ERROR = 2

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]


def console(file: TextIO | None = None) -> Console:
    """A console that prints text as it is: "float32[3, 4]" is a type, not markup."""
    return Console(file=file, markup=False, emoji=False, highlight=False)


def table(*headings: str, numeric: tuple[str, ...] = ()) -> Table:
    """A table whose long cells fold, so that a narrow terminal loses nothing."""
    columns = [
        Column(heading, justify="right", no_wrap=True)
        if heading in numeric
        else Column(heading, overflow="fold")
        for heading in headings
    ]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)


def printable(text: str) -> str:
    """Text from someone else's file, which must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def print_json(document: object, file: TextIO | None = None) -> None:
    # JSON has no NaN or infinity, so they become strings.
    strict = json.loads(json.dumps(document), parse_constant=str)
    print(json.dumps(strict, indent=2), file=file, flush=True)


def say(message: str) -> None:
    typer.echo(f"tunewright: {message}", err=True)


def fail(message: str, status: int) -> NoReturn:
    say(message)
    raise typer.Exit(status)


@contextmanager
def errors_as_messages() -> Iterator[None]:
    try:
        yield
    except Error as error:
        fail(str(error), USAGE_ERROR if isinstance(error, ConfigError) else 1)
