"""PyTorch models beside eager, the default back end of torch.compile, and ONNX Runtime."""

from __future__ import annotations

import argparse
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from statistics import geometric_mean
from typing import Any

from benchmarks.harness.entries import Entry, WrongResult, time_rounds
from benchmarks.harness.options import add_selection
from benchmarks.harness.process import Worker
from benchmarks.harness.results import SuiteResult
from benchmarks.harness.tables import duration, quotient, ratio, table
from benchmarks.models import names
from benchmarks.models.names import CONTESTANTS, DEFAULT, EAGER, FROZEN, ONNX, OURS

_TOLERANCE = 1e-4
_CACHES = ("TUNEWRIGHT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR")
_ABSENT = Entry()

Race = dict[str, Entry]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser, ["-m", "--models"], names.WORKLOADS, {"all": names.WORKLOADS})
    add_selection(parser, ["--entrants"], CONTESTANTS, {"all": CONTESTANTS})


def run(options: argparse.Namespace) -> SuiteResult:
    left: dict[str, int] = {}
    races = {workload: _race(workload, options, left) for workload in options.models}
    data: dict[str, Any] = {w: {n: asdict(e) for n, e in race.items()} for w, race in races.items()}
    ok = not any(race.get(n, _ABSENT).failure for race in races.values() for n in (OURS, FROZEN))
    return SuiteResult(report(races, left), {"races": data, "left_to_pytorch": left}, ok)


def _race(workload: str, options: argparse.Namespace, left: dict[str, int]) -> Race:
    entries = {name: Entry() for name in options.entrants if names.takes_part(name, workload)}
    with ExitStack() as stack:
        workers = {}
        for name, entry in entries.items():
            empty = stack.enter_context(tempfile.TemporaryDirectory(prefix="tunewright-bench-"))
            worker = Worker("benchmarks.models.entrants:Entrant", dict.fromkeys(_CACHES, empty))
            workers[name] = stack.enter_context(worker)
            with entry.noting_failure():
                found = worker.call("prepare", workload=workload, name=name)
                entry.first_call_s, entry.error = found["first_call_s"], found["error"]
                if name == OURS:
                    left[workload] = found["left_to_pytorch"]
                if not found["error"] <= _TOLERANCE:
                    raise WrongResult(f"it is {entry.error:.1e} from eager")
        time_rounds(workers, entries, options.rounds)
    return entries


def _lead(race: Race, *peers: str) -> float | None:
    """Tunewright's speed over the fastest of the peers, if all were timed."""
    times = [race.get(peer, _ABSENT).median_s for peer in peers]
    return quotient(None if None in times else min(times), race.get(OURS, _ABSENT).median_s)


def report(races: dict[str, Race], left: dict[str, int]) -> str:
    speeds, starts, notes = [], [], []
    for workload, race in races.items():
        entries = [race.get(name, _ABSENT) for name in CONTESTANTS]
        leads = (_lead(race, EAGER, DEFAULT), _lead(race, ONNX))
        speeds.append([workload, *(duration(e.median_s) for e in entries), *map(ratio, leads)])
        ours = race.get(OURS, _ABSENT)
        firsts = [ours.first_call_s, race.get(DEFAULT, _ABSENT).first_call_s]
        error = "" if ours.error is None else f"{ours.error:.1e}"
        waits = [*map(duration, firsts), ratio(quotient(*firsts))]
        starts.append([workload, *waits, error, str(left.get(workload, ""))])
        notes += [f"{workload}, {n} {e.failure}" for n, e in race.items() if e.failure]
        notes += [f"{workload}, {n} shared the cores." for n, e in race.items() if e.disturbed]
    scores = [_lead(races.get(workload, {}), EAGER, DEFAULT) for workload in names.SCORED]
    if None not in scores:
        notes.insert(0, f"Geometric mean without training: {ratio(geometric_mean(scores))}.")
    speed = ["model", *CONTESTANTS, "over the faster PyTorch", "over ONNX Runtime"]
    start = ["model", "first call", "the default's", "share", "error", "ops left to PyTorch"]
    return "\n\n".join([table(speed, speeds), table(start, starts), *notes])
