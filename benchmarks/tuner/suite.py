"""The tuner's search beside random search and Optuna, its choices under load, and its costs."""

from __future__ import annotations

import argparse
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import tunewright as tw
from benchmarks.harness.options import add_selection
from benchmarks.harness.process import Worker, WorkerError
from benchmarks.harness.results import SuiteResult
from benchmarks.harness.tables import duration, percent, ratio, table
from benchmarks.tuner import gemm, replay
from benchmarks.tuner.trials import GAP

_SEARCHERS = {
    "Tunewright": replay.guided,
    "Tunewright, no cost model": replay.guided_blindly,
    "the cost model alone": replay.by_estimate,
    "random search": replay.at_random,
    "Optuna TPE": replay.optuna_tpe,
}
_SEEDS, _TRIAL_SHARE, _CLOSE = 10, 0.1, 1.05
_SAMPLES_PER_ROUND = 3
_LOADED_RUNS, _ROW_COUNTS = 20, 1000

Part = tuple[str, dict[str, Any]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser, ("-p", "--parts"), list(_PARTS), {"all": list(_PARTS)})
    parser.add_argument(
        "--table",
        type=Path,
        metavar="FILE",
        help="reuse the exhaustive measurements in this file, or save them there if it is missing",
    )


def run(options: argparse.Namespace) -> SuiteResult:
    sections, data, ok = [], {"rounds": options.rounds, "budget_s": options.budget}, True
    for number, name in enumerate(options.parts, 1):
        print(f"[{number}/{len(options.parts)}] {name}", file=sys.stderr)
        try:
            text, data[name] = _PARTS[name](options)
        except WorkerError as problem:
            print(problem, file=sys.stderr)
            text, ok = f"{name} failed: {str(problem).splitlines()[0]}", False
        sections.append(text)
    return SuiteResult("\n\n".join(sections), data, ok)


def _search(options: argparse.Namespace) -> Part:
    rows = _exhaustive(options)
    trials, best = max(1, int(_TRIAL_SHARE * len(rows))), min(row.true_ns for row in rows)
    close = sum(row.true_ns <= _CLOSE * best for row in rows)
    searchers, note = dict(_SEARCHERS), ""
    if not find_spec("optuna"):
        del searchers["Optuna TPE"]
        note = "\n\nOptuna TPE is left out: optuna is not installed."
    found = {
        name: [replay.slowdown(rows, searcher, trials, seed) for seed in range(_SEEDS)]
        for name, searcher in searchers.items()
    }
    lines = [
        [
            name,
            f"{sum(s <= _CLOSE for s in ends)} of {_SEEDS}",
            ratio(median(ends)),
            ratio(max(ends)),
        ]
        for name, ends in found.items()
    ]
    text = (
        f"A float32 matrix product on one thread has {len(rows)} candidates. The best takes "
        f"{duration(best / 1e9)}, and {close} are within 5% of it. Each search gets {trials} "
        f"trials, and then {replay.FINISH_SECONDS:g} s of the same heats and final.\n\n"
        + table(["search", "within 5%", "median", "worst"], lines)
    )
    return text + note, {"candidates": len(rows), "close": close, "trials": trials, "ends": found}


def _exhaustive(options: argparse.Namespace) -> list[gemm.Row]:
    if options.table and options.table.exists():
        return gemm.load(options.table)
    with tempfile.TemporaryDirectory() as cache, tw.settings(cache_dir=cache):
        compiled = gemm.compile_all(gemm.SPACE, gemm.SIZE)
        rows = gemm.measure(compiled, _SAMPLES_PER_ROUND * options.rounds)
    if options.table:
        gemm.save(rows, options.table)
    return rows


def _load(options: argparse.Namespace) -> Part:
    found = _in_worker("choose_under_load", runs=_LOADED_RUNS, budget=options.budget)
    return (
        f"With the other cores loaded, it chose the faster of two candidates {percent(GAP)} apart "
        f"(measured: {percent(found['measured_gap'])}) in {found['right']} of {found['runs']} runs."
    ), found


def _shapes(options: argparse.Namespace) -> Part:
    found = {
        f"{name}, tune={mode}": counts
        for mode in ("auto", "explore")
        for name, counts in _in_worker(
            "row_counts", count=_ROW_COUNTS, mode=mode, budget=options.budget
        ).items()
    }
    columns = ["compilations", "tunings", "trials"]
    lines = [[name, *(str(counts[each]) for each in columns)] for name, counts in found.items()]
    note = "`explore` tunes every key at its first call. Compilations include those of its trials."
    return f"{table([f'{_ROW_COUNTS:,} row counts', *columns], lines)}\n\n{note}", found


def _overhead(options: argparse.Namespace) -> Part:
    found = _in_worker("warm_call", rounds=options.rounds)
    added = max(found["autotuned_s"] - found["direct_s"], 0.0)
    return f"A warm `autotune` call adds {duration(added)}.", found


def _in_worker(method: str, **arguments: Any) -> Any:
    with (
        tempfile.TemporaryDirectory(prefix="tunewright-bench-") as cache,
        Worker("benchmarks.tuner.trials:Trials", {"TUNEWRIGHT_CACHE_DIR": cache}) as worker,
    ):
        return worker.call(method, **arguments)


_PARTS = {"search": _search, "load": _load, "shapes": _shapes, "overhead": _overhead}
