"""200 small kernels in independent chains: as one launch of tasks, and kernel by kernel."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import tunewright as tw
from benchmarks.harness.entries import Entry, one_round, time_rounds
from benchmarks.harness.process import Worker, WorkerError
from benchmarks.harness.tables import duration, ratio, table
from benchmarks.harness.timing import Timer

CHAINS, STEPS = 8, 25
IN_TURN, AS_TASKS = "heuristic-baseline", "megakernel"


@tw.kernel
def dense(weights, x, out):
    for rows in tw.tiles(len(out)):
        out[rows] = np.tanh((weights[rows, :] * x[None, :]).sum(axis=1))


@tw.kernel
def relax(rate, x, out):
    for i in tw.tiles(len(out)):
        out[i] = x[i] + rate[i] * x[i] * (1 - x[i])


def _launching(kernel: Callable[..., None]) -> Callable[..., Any]:
    def step(own, x):
        kernel(own, x, out := np.empty_like(x))
        return out

    return step


def _dense_in_numpy(weights, x):
    return np.tanh(weights @ x)


class Family(NamedTuple):
    step: Callable[..., Any]
    in_numpy: Callable[..., Any]
    is_square: bool
    sizes: tuple[int, ...]


# Calls of a `@kernel` are never fused. The planner does fuse NumPy layers of under 256 rows.
FAMILIES = {
    "dense layer": Family(_launching(dense), _dense_in_numpy, True, (16, 32, 64, 128, 256, 512)),
    "pointwise": Family(
        _launching(relax),
        lambda rate, x: x + rate * x * (1 - x),
        False,
        (1 << 8, 1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 19),
    ),
    "dense layer in NumPy": Family(_dense_in_numpy, _dense_in_numpy, True, (256, 384)),
}


def chains(step: Callable[..., Any], *arrays: Any) -> tuple[Any, ...]:
    ends = []
    for own, x in zip(arrays[:CHAINS], arrays[CHAINS:], strict=True):
        for _ in range(STEPS):
            x = step(own, x)
        ends.append(x)
    return tuple(ends)


def _arguments(family: Family, size: int) -> list[Any]:
    rng = np.random.default_rng(0)

    def own() -> Any:
        if family.is_square:  # Orthogonal weights neither amplify rounding nor forget the input.
            return np.linalg.qr(rng.standard_normal((size, size)))[0].astype(np.float32)
        return 0.1 * rng.random(size, np.float32)

    return [*(own() for _ in range(CHAINS)), *rng.random((CHAINS, size), np.float32)]


class Entrant:
    def prepare(self, family: str, size: int, strategy: str, budget: float) -> int:
        """Tunes it and checks its warm call. Gives the launches of that call."""
        chosen = FAMILIES[family]
        args = _arguments(chosen, size)
        function = tw.jit(partial(chains, chosen.step), strategy=strategy, strict=True)
        function.tune(*args, budget=budget)
        self._timer = Timer(function, args)
        before = tw.stats().launches
        ends = function(*args)
        launches = tw.stats().launches - before
        np.testing.assert_allclose(ends, chains(chosen.in_numpy, *args), rtol=1e-4, atol=1e-5)
        return launches

    def round(self, seconds: float) -> tuple[float, float]:
        return one_round(self._timer, seconds)


def measure(options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    rows, data = [], {}
    with ExitStack() as stack:
        # With one cache, both run the very same tuned kernels.
        cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="tunewright-bench-"))
        env = {"TUNEWRIGHT_CACHE_DIR": cache, "TUNEWRIGHT_TUNE": "cache-only"}
        workers = {
            strategy: stack.enter_context(Worker(f"{__name__}:Entrant", env))
            for strategy in (IN_TURN, AS_TASKS)
        }
        for family, size in ((name, n) for name, each in FAMILIES.items() for n in each.sizes):
            print(name := f"{family}, {size:,}", file=sys.stderr)
            data[name] = found = _race(workers, family, size, options)
            in_turn, as_tasks = found[IN_TURN]["seconds"], found[AS_TASKS]["seconds"]
            kernels = found[IN_TURN]["launches"]
            times = map(duration, (in_turn / kernels, in_turn, as_tasks))
            note = "disturbed" if any(each["disturbed"] for each in found.values()) else ""
            rows.append([name, str(kernels), *times, ratio(in_turn / as_tasks), note])
    headings = ["step and size", "kernels", "each", "kernel by kernel", "one launch", "gain", ""]
    title = f"{CHAINS} independent chains of {STEPS} steps, in float32, tuned:"
    return f"{title}\n\n{table(headings, rows)}", data


def _race(
    workers: dict[str, Worker], family: str, size: int, options: argparse.Namespace
) -> dict[str, Any]:
    launches = {
        name: worker.call("prepare", family=family, size=size, strategy=name, budget=options.budget)
        for name, worker in workers.items()
    }
    entries = {name: Entry() for name in workers}
    time_rounds(workers, entries, options.rounds)
    if failure := next((entry.failure for entry in entries.values() if entry.failure), None):
        raise WorkerError(failure)
    return {
        name: {"launches": launches[name], "seconds": entry.median_s, "disturbed": entry.disturbed}
        for name, entry in entries.items()
    }
