"""Markdown tables, and the way that numbers are written in them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

_TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
TIMES = "\N{MULTIPLICATION SIGN}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column holds names and the others numbers. Empty columns are left out."""
    name_column, *others = zip(headings, *rows, strict=True)
    columns = [_column(name_column, numeric=False)]
    columns += [_column(cells, numeric=True) for cells in others if any(cells[1:])]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def _column(cells: Sequence[str], numeric: bool) -> list[str]:
    width = max(4, *map(len, cells))
    heading, *body = (cell.rjust(width) if numeric else cell.ljust(width) for cell in cells)
    return [heading, "-" * (width - 1) + (":" if numeric else "-"), *body]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    seconds = float(f"{seconds:.3g}")
    unit, size = next((pair for pair in _TIME_UNITS if seconds >= pair[1]), _TIME_UNITS[-1])
    value = seconds / size
    decimals = max(0, 2 - math.floor(math.log10(value) + 1e-9)) if value else 0
    return f"{value:.{decimals}f} {unit}"


def ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}{TIMES}"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def megabytes(size: int | None) -> str:
    return "" if size is None else f"{size / 1e6:.1f} MB"


def quotient(top: float | None, bottom: float | None) -> float | None:
    """None stands for a figure that was not measured."""
    return None if top is None or bottom is None else top / bottom
