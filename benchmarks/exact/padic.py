"""The valuation skip beside our own dense p-adic product, on shuffled operands."""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.exact.padic_patterns import PATTERNS, operands
from benchmarks.harness import tables
from benchmarks.harness.process import WorkerError
from benchmarks.harness.timing import Timer, alternate

ORDER = 1024
RINGS = ((5, 4), (5, 9), (5, 27), (5, 55))
_DENSE, _SKIP = "dense-baseline", "padic-valuation-skip"
_ROUND_SECONDS = 0.05
_HEADINGS = ("ring", "pattern", "vanish", "skipped", "dense", "new operands", "again", "tuner")
_LEGEND = (
    f"Products of order {ORDER}, with all three indices shuffled. The ratios are the dense time "
    "over the skip's: for operands that it has not seen, which includes all the analysis, and for "
    "the same pair again."
)


def measure(options: argparse.Namespace) -> tuple[str, list[dict[str, Any]]]:
    rows = [
        compare(ring, pattern, ORDER, options.rounds, options.budget)
        for ring in RINGS
        for pattern in PATTERNS
    ]
    return f"{_LEGEND}\n\n{tables.table(_HEADINGS, map(_cells, rows))}", rows


def compare(
    powers: tuple[int, int], pattern: str, order: int, rounds: int, budget: float
) -> dict[str, Any]:
    import tunewright as tw
    from tunewright import exact

    ring = exact.Padic(*powers)
    a, b = operands(ring, pattern, order, shuffled=True)
    calls: dict[str, Callable[[], Any]] = {
        "dense": partial(exact.matmul, a, b, _DENSE),
        "new": lambda: exact.matmul(a[:], b[:], _SKIP),  # A view knows nothing of its valuations.
        "again": partial(exact.matmul, a, b, _SKIP),
    }
    found = calls["again"]()
    if not (found == calls["dense"]()).all() or not exact.check_certificate(
        found.certificate, a, b
    ):
        raise WorkerError(f"the valuation skip is wrong for {pattern} in {ring}")
    if ring.modulus <= 2**63:
        exact.matmul_mod.tune(a.residues, b.residues, ring.modulus, budget=budget)
    with tw.settings(tune="cache-only"):
        timers = {name: Timer(call, ()) for name, call in calls.items()}
        samples: dict[str, list[float]] = {name: [] for name in calls}
        for name in alternate(list(calls), rounds):
            samples[name] += timers[name].round(_ROUND_SECONDS)
        selected = exact.matmul.tune(a, b, budget=budget).selected
    terms = a.valuation()[::8, ::4, None] + b.valuation()[::4, ::8]
    return {
        "ring": "{}**{}".format(*powers),
        "pattern": pattern,
        "vanishing": float((terms >= ring.precision).mean()),
        "skipped": found.certificate.terms_skipped / found.certificate.terms,
        "selected": selected,
        **{name: statistics.median(times) for name, times in samples.items()},
    }


def _cells(row: dict[str, Any]) -> list[str]:
    shares = (tables.percent(row[name]) for name in ("vanishing", "skipped"))
    gains = (tables.ratio(row["dense"] / row[name]) for name in ("new", "again"))
    chosen = "skip" if row["selected"] == _SKIP else "dense"
    return [row["ring"], row["pattern"], *shares, tables.duration(row["dense"]), *gains, chosen]
