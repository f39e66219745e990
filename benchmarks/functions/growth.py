"""How Tunewright's time and memory grow: each workload beside ten times its work, untuned."""

from __future__ import annotations

import argparse
import sys
import tempfile
from dataclasses import replace

import numpy as np

from benchmarks.functions import formulas
from benchmarks.functions.workload import Input, Workload, normal, uniform
from benchmarks.functions.workloads import WORKLOADS
from benchmarks.harness import memory
from benchmarks.harness.entries import Entry, one_round, time_rounds
from benchmarks.harness.options import add_selection
from benchmarks.harness.process import Worker
from benchmarks.harness.results import SuiteResult
from benchmarks.harness.tables import duration, megabytes, quotient, ratio, table
from benchmarks.harness.timing import Timer

_FACTOR = 10
_ALL_INPUTS_GROW = (
    "tiny",
    "attention",
    "haversine",
    "black-scholes",
    "logistic-descent",
    "gray-scott",
)
_CHECKED_ROWS = 64


def _longer(make: Input) -> Input:
    return lambda rng: np.concatenate([make(rng) for _ in range(_FACTOR)])


def _bodies(count: int) -> Workload:
    return replace(WORKLOADS["nbody"], inputs=(normal(count, 3), uniform(count, 0.5, 2)))


def _grown(workload: Workload) -> Workload:
    if workload.name == "nbody":
        return _bodies(round(len(workload.make_inputs()[0]) * _FACTOR**0.5))
    count = len(workload.inputs) if workload.name in _ALL_INPUTS_GROW else 1
    inputs = (*map(_longer, workload.inputs[:count]), *workload.inputs[count:])
    return replace(workload, inputs=inputs)


def _pair(name: str) -> tuple[Workload, Workload]:
    if name == "attention-8192":
        usual = WORKLOADS["attention"]
        return usual, replace(usual, inputs=(normal(12, 8192, 64),) * 3)
    if name == "nbody-20000":
        return WORKLOADS["nbody"], _bodies(20_000)
    return WORKLOADS[name], _grown(WORKLOADS[name])


def _check(workload: Workload, inputs: list[np.ndarray], got: np.ndarray) -> None:
    """Where NumPy would need gigabytes, the last rows stand for all."""
    last = slice(-_CHECKED_ROWS, None)
    if workload.formula is formulas.nbody:
        position, mass = (each.astype(np.float64) for each in inputs)
        offset = position - position[last, None]
        pull = mass / ((offset**2).sum(axis=-1) + 1e-2) ** 1.5
        workload.check(inputs, np.einsum("ijk,ij->ik", offset, pull), got[last])
        return
    if workload.formula is formulas.attention:
        inputs, got = [inputs[0][:, last], *inputs[1:]], got[:, last]
    elif workload.formula is formulas.kmeans:
        inputs, got = [inputs[0][last], inputs[1]], got[last]
    workload.check(inputs, workload.reference(inputs), got)


class Entrant:
    def start(self, name: str, grown: bool) -> int | None:
        """The memory that the first call takes beyond its inputs and output, compiling included."""
        import tunewright as tw

        workload, results = _pair(name)[grown], []
        function, inputs = tw.jit(workload.formula, strict=True), workload.make_inputs()
        tw.jit(formulas.tiny)(np.ones(2), np.ones(2))  # Loads the compiler.
        growth = memory.peak_growth(lambda: results.append(function(*inputs)))
        _check(workload, inputs, results[0])
        self._timer = Timer(function, inputs)
        return growth and max(0, growth - results[0].nbytes)

    def round(self, seconds: float) -> tuple[float, float]:
        return one_round(self._timer, seconds)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = [*WORKLOADS, "attention-8192", "nbody-20000"]
    add_selection(parser, ("-w", "--workloads"), names, {"all": names})


def _measure(name: str, cache: str, rounds: int) -> dict[str, Entry]:
    entries = {"usual": Entry(), "grown": Entry()}
    env = {"TUNEWRIGHT_CACHE_DIR": cache, "TUNEWRIGHT_TUNE": "off"}
    served = f"{__name__}:Entrant"
    with Worker(served, env) as usual, Worker(served, env) as grown:
        workers = {"usual": usual, "grown": grown}
        for size, entry in entries.items():
            with entry.noting_failure():
                entry.extra_bytes = workers[size].call("start", name=name, grown=size == "grown")
        time_rounds(workers, entries, rounds)
    return entries


def run(options: argparse.Namespace) -> SuiteResult:
    rows, data, ok = [], {}, True
    with tempfile.TemporaryDirectory(prefix="tunewright-bench-") as cache:
        for name in options.workloads:
            print(name, file=sys.stderr)
            entries = _measure(name, cache, options.rounds)
            data[name] = {size: vars(entry) for size, entry in entries.items()}
            usual, grown = entries.values()
            failure = usual.failure or grown.failure
            ok &= not failure
            growth = ratio(quotient(grown.median_s, usual.median_s))
            times = duration(usual.median_s), duration(grown.median_s), failure or growth
            rows.append([name, *times, megabytes(usual.extra_bytes), megabytes(grown.extra_bytes)])
    headings = ["workload", "time", "grown", "ratio", "extra memory", "grown"]
    note = "The work grows tenfold; for attention-8192 by 64, and for nbody-20000 by 95."
    return SuiteResult(f"## Growth\n\n{note}\n\n{table(headings, rows)}", data, ok)
