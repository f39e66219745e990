"""`tunewright cache info|prune|clear`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated

import typer
from rich.filesize import decimal

from tunewright.cli import output
from tunewright.support import store
from tunewright.support.privacy import exposed_place

app = typer.Typer(help="Show or shrink the cache folder.", no_args_is_help=True)

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_BYTES = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmg", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


@app.command()
def info(as_json: output.JsonFlag = False) -> None:
    """Show where the cache is, and how much it holds."""
    stores = _stores()
    rows = [(each.section, len(each.entries()), _size(each)) for each in stores]
    folder = store.cache_folder()
    if as_json:
        sections = [{"name": name, "entries": n, "bytes": size} for name, n, size in rows]
        output.print_json({"version": 1, "folder": folder and str(folder), "sections": sections})
        return
    print(folder or "There is no cache folder; set TUNEWRIGHT_CACHE_DIR.")
    if folder and (place := exposed_place(folder)):
        print(f"It is not used, as other users can write to {place}.")
    table = output.table("section", "entries", "size", numeric=("entries", "size"))
    total = "total", sum(row[1] for row in rows), sum(row[2] for row in rows)
    for name, entries, size in (*rows, total):
        table.add_row(name, str(entries), decimal(size))
    output.console().print(table)


@app.command()
def prune(
    max_age: Annotated[
        str | None, typer.Option(metavar="AGE", help="Remove what is unused for so long: 30d, 12h.")
    ] = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Keep at most so much: 200MB, 1GiB.")
    ] = None,
) -> None:
    """Remove damaged entries, and those past an age or a size."""
    seconds = _quantity(max_age, _SECONDS, "--max-age", "30d or 12h")
    room = _quantity(max_size, _BYTES, "--max-size", "200MB or 1GiB")
    stores, removed = _stores(), 0
    before = sum(map(_size, stores))
    # A record takes seconds to make again, and code milliseconds, so records get room first.
    for each in sorted(stores, key=lambda each: each.section == "kernels"):
        removed += each.prune(room, seconds)
        if room is not None:
            room = max(0, room - _size(each))
    _tell(removed, before - sum(map(_size, stores)))


@app.command()
def clear() -> None:
    """Remove all compiled code and tuning records. Other files in the folder stay."""
    stores = _stores()
    before = sum(map(_size, stores))
    _tell(sum(each.clear() for each in stores), before - sum(map(_size, stores)))
    if left := sum(len(each.entries()) for each in stores):
        output.fail(f"{left} left in {store.cache_folder()}: it is in use, or read-only", 1)


def _stores() -> list[store.Store]:
    with output.errors_as_messages():
        return [store.open_store(section) for section in store.sections()]


def _size(section: store.Store) -> int:
    return sum(entry.size for entry in section.entries())


def _tell(removed: int, freed: int) -> None:
    print(f"Removed {removed} {'entry' if removed == 1 else 'entries'}, {decimal(max(freed, 0))}.")


def _quantity(text: str | None, units: Mapping[str, int], option: str, like: str) -> int | None:
    if text is None:
        return None
    parts = re.fullmatch(r"\s*([0-9]{1,18}(?:\.[0-9]+)?)\s*([a-z]*)\s*", text.lower())
    if parts is None or parts[2] not in units:
        output.fail(f"{option} takes a value like {like}, not {text!r}", output.USAGE_ERROR)
    return int(float(parts[1]) * units[parts[2]])
