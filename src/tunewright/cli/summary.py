"""The table that `tunewright tune` prints for each function."""

from __future__ import annotations

from collections import Counter

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tunewright.cli import output
from tunewright.runtime.measuring.reports import FunctionReport
from tunewright.tuning.records.record import TuningRecord, format_time

_SOURCE_NOTES = {"measured": "", "cache": " (cached)", "declared": " (default)"}


def show(report: FunctionReport, console: Console) -> None:
    _heading(console, report.name, report.signature)
    if report.strategies:
        console.print(_strategies(report.strategies))
    if report.kernels:
        table = output.table("kernel", "tried", "winner", "time", numeric=("time",))
        for summary, record in report.kernels:
            table.add_row(summary, *_outcome(record))
        console.print(table)
    if report.fallback:
        _line(console, Text(f"falls back to NumPy: {report.fallback}", "yellow"))
    _line(console, Text(", ").join(_verdict(report)))


def show_autotuned(record: TuningRecord, console: Console) -> None:
    _heading(console, record.name, record.description)
    table = output.table("tried", "winner", "time", "reference", numeric=("time", "reference"))
    table.add_row(
        *_outcome(record), format_time(record.reference_ns) if record.reference_ns else ""
    )
    console.print(table)


def _strategies(record: TuningRecord) -> Table:
    table = output.table("strategy", "time", "", numeric=("time",))
    for each in record.benchmarks:
        remark = each.reason if each.status == "ok" else f"{each.status}: {each.reason}"
        if each.name == record.selected:
            remark = "winner" + _SOURCE_NOTES[record.source]
        table.add_row(each.name, format_time(each.median_ns) if each.median_ns else "", remark)
    return table


def _heading(console: Console, name: str, signature: str) -> None:
    console.print()
    console.print(Text.assemble((name, "bold"), "  ", signature))


def _outcome(record: TuningRecord) -> tuple[str, str, str]:
    median = record.winner.median_ns if record.winner else None
    winner = record.selected + _SOURCE_NOTES[record.source]
    return _tried(record), winner, format_time(median) if median else ""


def _line(console: Console, text: Text) -> None:
    if text:
        console.print(Padding.indent(text, 1))


def _tried(record: TuningRecord) -> str:
    counts = Counter(each.status for each in record.benchmarks if each.status != "skipped")
    refused = ", ".join(f"{n} {status}" for status, n in counts.items() if status != "ok")
    return f"{counts.total()} ({refused})" if refused else str(counts.total())


def _verdict(report: FunctionReport) -> list[Text]:
    parts = []
    if report.median_ns:
        parts.append(Text(f"{format_time(report.median_ns)} a call"))
    if report.numpy_ns:
        parts.append(Text(f"NumPy {format_time(report.numpy_ns)}"))
    if report.median_ns and report.numpy_ns:
        speedup = report.numpy_ns / report.median_ns
        style = "bold green" if speedup >= 1 else "bold yellow"
        parts.append(Text(f"{speedup:.{1 if speedup >= 2 else 2}f}x NumPy's speed", style))
    if report.largest_error is not None:
        parts.append(Text(f"largest error {report.largest_error:.2g}"))
    return parts
