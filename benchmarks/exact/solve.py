"""Rational solutions of integer systems, beside the quicker of FLINT's two solvers."""

from __future__ import annotations

import argparse
import hashlib
import random
import tempfile
from contextlib import ExitStack
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

import tunewright as tw
from benchmarks.harness.entries import Entry, one_round, time_rounds
from benchmarks.harness.process import Worker, WorkerError
from benchmarks.harness.tables import duration, quotient, ratio, table
from benchmarks.harness.timing import Timer
from tunewright.support.system import thread_count

OURS, PEERS = "tunewright", ("fmpz_mat", "fmpq_mat")


class System(NamedTuple):
    order: int
    bits: int
    sides: int


SYSTEMS = [
    System(30, 8, 1),
    System(300, 4, 1),
    System(300, 8, 1),
    System(300, 32, 1),
    System(300, 8, 10),
    System(100, 100, 1),
]


class Entrant:
    def prepare(self, name: str, order: int, bits: int, sides: int) -> tuple[float, str]:
        """The first call's seconds, and a digest of its result. Inputs are converted beforehand."""
        rng, half = random.Random(bits), 2 ** (bits - 1)
        given = [
            [[rng.randrange(-half, half) for _ in range(width)] for _ in range(order)]
            for width in (order, sides)
        ]
        if name == OURS:
            solve, matrix = tw.exact.solve, np.array
        else:
            import flint

            flint.ctx.threads = thread_count()
            matrix = getattr(flint, name)
            solve = matrix.solve
        arguments = [matrix(each) for each in given]
        start = perf_counter()
        x = solve(*arguments)
        seconds = perf_counter() - start
        entries = x.flat if name == OURS else x.entries()
        text = " ".join(f"{int(each.numerator):x}/{int(each.denominator):x}" for each in entries)
        self._timer = Timer(solve, arguments)
        return seconds, hashlib.sha256(text.encode()).hexdigest()

    def round(self, seconds: float) -> tuple[float, float]:
        return one_round(self._timer, seconds)


def measure(options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="tunewright-bench-"))
        env = {"TUNEWRIGHT_CACHE_DIR": cache, "TUNEWRIGHT_TUNE": "cache-only"}
        workers = {
            name: stack.enter_context(Worker(f"{__name__}:Entrant", env)) for name in (OURS, *PEERS)
        }
        races = {system: _race(workers, system, options.rounds) for system in SYSTEMS}
    headings = ["order", "bits", "sides", "first call", OURS, *PEERS, "gain", "note"]
    rows = [_row(system, entries) for system, entries in races.items()]
    data = [
        system._asdict() | {name: vars(entry) for name, entry in entries.items()}
        for system, entries in races.items()
    ]
    title = "`exact.solve` on random systems. The first call compiles what it needs:"
    return f"{title}\n\n{table(headings, rows)}", {"systems": data}


def _race(workers: dict[str, Worker], system: System, rounds: int) -> dict[str, Entry]:
    entries, digests = {name: Entry() for name in workers}, set()
    for name, entry in entries.items():
        with entry.noting_failure():
            entry.first_call_s, digest = workers[name].call(
                "prepare", name=name, **system._asdict()
            )
            digests.add(digest)
    if len(digests) > 1:
        raise WorkerError(f"the solutions of {system} differ")
    time_rounds(workers, entries, rounds)
    if entries[OURS].failure:
        raise WorkerError(entries[OURS].failure)
    return entries


def _row(system: System, entries: dict[str, Entry]) -> list[str]:
    ours = entries[OURS]
    quickest = min(filter(None, (entries[name].median_s for name in PEERS)), default=None)
    notes = [
        (entry.failure or "").partition("\n")[0] or "disturbed" * entry.disturbed
        for entry in entries.values()
    ]
    return [
        *map(str, system),
        duration(ours.first_call_s),
        *(duration(entry.median_s) for entry in entries.values()),
        ratio(quotient(quickest, ours.median_s)),
        max(notes),
    ]
