"""Small tasks: a round trip from Python, a batch, and what an idle megakernel costs."""

from __future__ import annotations

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

import numpy as np

import tunewright as tw
from benchmarks.harness.entries import Entry, one_round, time_rounds
from benchmarks.harness.process import Worker, WorkerError
from benchmarks.harness.tables import duration, quotient, ratio, table
from benchmarks.harness.timing import Timer

SIZE = 64
OURS, PEER = "tunewright", "ThreadPoolExecutor + Numba"
BATCHES = {OURS: 10_000, PEER: 1000}
_IDLE_SECONDS = 1.0


@tw.kernel
def axpy(x, y, a):
    for i in tw.tiles(len(x)):
        y[i] += a * x[i]


def _axpy_in_a_loop(x, y, a):
    for i in range(len(x)):
        y[i] += a * x[i]


class Entrant:
    def open(self, name: str) -> None:
        self._name = name
        if name == OURS:
            self._runner, self._op = tw.Megakernel([axpy]), axpy
        else:
            import numba

            self._runner, self._op = ThreadPoolExecutor(), numba.njit(nogil=True)(_axpy_in_a_loop)

    def prepare(self, batched: bool) -> None:
        """Each task of a batch is guarded and bound on its own, as a single one is."""
        runner, op, x = self._runner, self._op, np.arange(SIZE, dtype=np.float32)
        count = BATCHES[self._name] if batched else 1
        targets = np.zeros((count, SIZE), np.float32)  # Tasks that shared one would race.
        rows = [(x, y, 2.0) for y in targets]

        def round_trip(y: Any = targets[0]) -> None:
            runner.submit(op, x, y, 2.0).result()

        def batch() -> None:
            if self._name == OURS:
                runner.submit_many(op, rows).result()
            else:
                wait([runner.submit(op, *row) for row in rows])

        call = batch if batched else round_trip
        call()
        np.testing.assert_array_equal(targets, np.broadcast_to(2 * x, targets.shape))
        self._timer = Timer(call, ())

    def round(self, seconds: float) -> tuple[float, float]:
        return one_round(self._timer, seconds)

    def idle_cores(self) -> float:
        """From the moment that its last task ends, so the time for which workers spin counts."""
        self._timer.round(0.01)
        start = time.process_time()
        time.sleep(_IDLE_SECONDS)
        return (time.process_time() - start) / _IDLE_SECONDS


def measure(options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    data: dict[str, dict[str, Any]] = {OURS: {}, PEER: {}}
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="tunewright-bench-"))
        env = {"TUNEWRIGHT_CACHE_DIR": cache, "TUNEWRIGHT_TUNE": "cache-only"}
        workers = {name: stack.enter_context(Worker(f"{__name__}:Entrant", env)) for name in data}
        for figure, batched in (("round_trip_s", False), ("batched_s", True)):
            entries = {name: Entry() for name in workers}
            for name, worker in workers.items():
                with entries[name].noting_failure():
                    if not batched:
                        worker.call("open", name=name)
                    worker.call("prepare", batched=batched)
            time_rounds(workers, entries, options.rounds)
            if entries[OURS].failure:
                raise WorkerError(entries[OURS].failure)
            for name, entry in entries.items():
                data[name][figure] = quotient(entry.median_s, BATCHES[name] if batched else 1)
                note = (entry.failure or "").partition("\n")[0] or "disturbed" * entry.disturbed
                data[name]["note"] = data[name].get("note") or note
        data[OURS]["idle_cores"] = workers[OURS].call("idle_cores")
    return _markdown(data), data


def _markdown(data: dict[str, dict[str, Any]]) -> str:
    rows = [
        [
            name,
            duration(found["round_trip_s"]),
            ratio(quotient(data[PEER]["round_trip_s"], found["round_trip_s"])),
            f"{1e-6 / found['batched_s']:.2f} million" if found["batched_s"] else "",
            f"{found['idle_cores']:.2%}" if "idle_cores" in found else "",
            found["note"],
        ]
        for name, found in data.items()
    ]
    headings = ["", "round trip", "gain", "tasks a second, batched", "of a core, idle", "note"]
    return f"`y += a * x` on {SIZE} float32 elements, as a task:\n\n{table(headings, rows)}"
