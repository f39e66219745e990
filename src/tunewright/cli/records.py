"""`tunewright records list|export|import`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from tunewright.cli import output
from tunewright.cli.objections import objection
from tunewright.graph.measuring import plan_records
from tunewright.runtime.measuring import launch_tuning
from tunewright.support.errors import Error
from tunewright.support.store import cache_folder
from tunewright.tuning import TuningRecord
from tunewright.tuning.candidate import canonical
from tunewright.tuning.records import archive, bundle
from tunewright.tuning.records.record import format_time

_COMPILED = {plan_records.TUNER_NAME: "plan", launch_tuning.TUNER_NAME: "kernel"}

app = typer.Typer(help="Show, export and import tuning records.", no_args_is_help=True)


@app.command("list")
def list_records(as_json: output.JsonFlag = False) -> None:
    """List each stored winner, and whether it applies to this machine."""
    with output.errors_as_messages():
        rows = sorted((_row(each, objection(each)) for each in in_force()), key=_order)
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
            cells = row["function"], row["signature"], row["winner"], time, applies
            table.add_row(*map(output.printable, cells))
        output.console().print(table)


@app.command("export")
def export_records(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The bundle to write or add to.")],
    sources: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="BUNDLE", help="Merge these bundles, not the cache."),
    ] = None,
    only_applicable: Annotated[
        bool, typer.Option("--applicable", help="Add only the records that apply here.")
    ] = False,
) -> None:
    """Write the cache's records to a bundle. Its records of other machines and keys stay."""
    with output.errors_as_messages():
        before = bundle.merged(bundle.read_for_adding(file))
        added = _read_all(sources) if sources else archive.all_records()
        added = [each for each in added if not (only_applicable and objection(each))]
        if not added:
            raise Error("there are no records to export; `tunewright tune SCRIPT` makes some")
        if not sources:  # What has been tuned here since replaces what was exported before.
            places = {each.place for each in added}
            before = [each for each in before if each.place not in places]
        records = bundle.merged([*before, *added])
        bundle.write(file, records)
    print(f"Exported {_counted(len(added))}. {file} holds {_counted(len(records))}.")


@app.command("import")
def import_records(
    files: Annotated[list[Path], typer.Argument(metavar="BUNDLE...", help="Bundles to merge.")],
    everything: Annotated[
        bool, typer.Option("--all", help="Also take the records that do not apply here.")
    ] = False,
    as_json: output.JsonFlag = False,
) -> None:
    """Copy the records that apply to this machine into the cache, and say why others do not."""
    with output.errors_as_messages():
        given = [each for file in files for each in bundle.read(file)]
        judged = [(each, None if everything else objection(each)) for each in given]
        fitting = bundle.merged(each for each, reason in judged if not reason)
        passed_over = [_row(each, reason) for each, reason in judged if reason]
        passed_over += [_row(r, "its winner is banned here") for r in fitting if _is_banned(r)]
        taken = [each for each in fitting if not _is_banned(each)]
        for record in taken:
            archive.save_cached(record)
            kept = archive.load_cached(record.address)
            if kept is None or canonical(kept.to_dict()) != canonical(record.to_dict()):
                raise Error(f"the cache folder {cache_folder()} cannot keep the records")
    passed_over.sort(key=_order)
    if as_json:
        imported = sorted((_row(each, objection(each)) for each in taken), key=_order)
        output.print_json({"version": 1, "imported": imported, "passed_over": passed_over})
        return
    if passed_over:
        table = output.table("function", "signature", "kind", "passed over")
        for row in passed_over:
            cells = row["function"], row["signature"], row["kind"], row["reason"]
            table.add_row(*map(output.printable, cells))
        output.console().print(table)
    print(f"Imported {_counted(len(taken))}, and passed over {len(passed_over)}.")


def in_force() -> list[TuningRecord]:
    named = archive.named_bundle()
    cached = [] if archive.sole_bundle() else archive.all_records()
    return list(((named.records if named else {}) | {r.address: r for r in cached}).values())


def _read_all(files: list[Path]) -> list[TuningRecord]:
    return bundle.merged(each for file in files for each in bundle.read(file))


def _is_banned(record: TuningRecord) -> bool:
    own = archive.load_cached(record.address)
    benchmarks = own.benchmarks if own and own.checksum == record.checksum else ()
    return bool(record.winner) and any(b.banned and b.name == record.selected for b in benchmarks)


def _counted(number: int) -> str:
    return f"{number} record{'s' * (number != 1)}"


def _row(record: TuningRecord, reason: str | None) -> dict[str, Any]:
    function, signature = record.name, record.description
    if record.name in _COMPILED:
        function, _, signature = record.description.rpartition(": ")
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
