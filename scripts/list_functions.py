"""Rewrites the table of functions in `docs/functions.md` from the tracer's own tables.

Run `python scripts/list_functions.py` after adding a function.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from tunewright.graph.tracing import compiled_names
from tunewright.graph.tracing.hosted.host_table import OF_VALUES
from tunewright.graph.tracing.registry import IN_NUMPY

PAGE = Path(__file__).parents[1] / "docs/functions.md"
START, END = "<!-- scripts/list_functions.py writes this table -->", "<!-- end of table -->"


def rows(treatment: str, names: Iterable[str]) -> Iterator[str]:
    pairs = sorted(name.rpartition(".")[::2] for name in names if "__" not in name)
    for owner, members in groupby(pairs, lambda pair: pair[0]):
        yield f"| {treatment} | `{owner}` | {', '.join(member for _, member in members)} |"


def table() -> str:
    compiled = set(compiled_names())
    return "\n".join(
        [
            "| treatment | of | names |",
            "| --- | --- | --- |",
            *rows("compiled", compiled),
            *rows("NumPy step", IN_NUMPY.keys() - compiled - set(OF_VALUES)),
            *rows("needs values", set(OF_VALUES) - compiled),
        ]
    )


def updated(page: str) -> str:
    before, rest = page.split(START)
    _, after = rest.split(END)
    return f"{before}{START}\n\n{table()}\n\n{END}{after}"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
