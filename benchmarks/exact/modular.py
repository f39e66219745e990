"""Modular products beside python-flint's nmod_mat and galois, without conversions."""

from __future__ import annotations

import argparse
import hashlib
import statistics
import sys
import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness.entries import Entry, WrongResult, one_round, time_rounds
from benchmarks.harness.process import Worker, WorkerError
from benchmarks.harness.tables import duration, quotient, ratio, table
from benchmarks.harness.timing import Timer
from tunewright.support.system import thread_count

OURS, PEERS = "tunewright", ("flint", "galois")
PRIMES = {10: 1021, 21: 2**21 - 9, 31: 2**31 - 1, 62: 2**62 - 57}
_MOST_OBJECT_TERMS = 10**7
"""Where its sums might overflow, galois multiplies Python's integers, at minutes for 1024³."""


class Workload(NamedTuple):
    rows: int
    depth: int
    columns: int
    bits: int

    def __str__(self) -> str:
        return f"{self.rows}x{self.depth}x{self.columns}, {self.bits} bits"

    def suits(self, name: str) -> bool:
        fits = self.depth * PRIMES[self.bits] ** 2 < 2**63
        small = self.rows * self.depth * self.columns <= _MOST_OBJECT_TERMS
        return name != "galois" or fits or small


SQUARE = [Workload(1024, 1024, 1024, bits) for bits in PRIMES]
OTHERS = [Workload(100, 100, 100, 31)] + [
    Workload(*shape, bits)
    for shape in [(16, 16, 16), (100, 100, 100), (333, 517, 201), (1024, 1024, 1), (8, 1024, 1024)]
    for bits in (21, 62)
]


class Entrant:
    def prepare(self, name: str, workload: list[int], budget: float) -> dict[str, Any]:
        rows, depth, columns, bits = workload
        modulus, rng, strategy = PRIMES[bits], np.random.default_rng(bits), ""
        a, b = rng.integers(0, modulus, (rows, depth)), rng.integers(0, modulus, (depth, columns))
        function, args, to_array = getattr(self, f"_{name}")(a, b, modulus)
        started = perf_counter()
        function(*args)
        first_call = perf_counter() - started
        if name == OURS:
            strategy = function.tune(*args, budget=budget).selected
        self._timer = Timer(function, args)
        result = np.array(to_array(function(*args)), np.int64).reshape(rows, columns)
        digest = hashlib.sha256(result.tobytes()).hexdigest()
        return {"first_call_s": first_call, "digest": digest, "strategy": strategy}

    def round(self, seconds: float) -> tuple[float, float]:
        return one_round(self._timer, seconds)

    def _tunewright(self, a, b, modulus):
        from tunewright.exact import matmul_mod

        return matmul_mod, (a, b, modulus), np.asarray

    def _flint(self, a, b, modulus):
        import flint

        flint.ctx.threads = thread_count()
        args = [flint.nmod_mat(x.tolist(), modulus) for x in (a, b)]
        return flint.nmod_mat.__mul__, args, lambda result: list(map(int, result.entries()))

    def _galois(self, a, b, modulus):
        import galois

        field = galois.GF(modulus)
        return np.matmul, (field(a), field(b)), np.asarray


def measure(options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    rows, data, gains = [], {}, []
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="tunewright-bench-"))
        env = {"TUNEWRIGHT_CACHE_DIR": cache, "TUNEWRIGHT_TUNE": "cache-only"}
        names = [OURS, *filter(find_spec, PEERS)]
        workers = {name: stack.enter_context(Worker(f"{__name__}:Entrant", env)) for name in names}
        for workload in (*SQUARE, *OTHERS):
            print(workload, file=sys.stderr)
            entries, strategy = _race(workers, workload, options)
            data[str(workload)] = {"strategy": strategy} | {n: vars(e) for n, e in entries.items()}
            ours, cells = entries[OURS], []
            for peer in (entries.get(name, Entry()) for name in PEERS):
                time = "failed" if peer.failure else duration(peer.median_s)
                cells += [time, ratio(quotient(peer.median_s, ours.median_s))]
            gain = quotient(entries.get("flint", Entry()).median_s, ours.median_s)
            gains += [gain] if gain and workload in SQUARE else []
            note = "disturbed" if any(entry.disturbed for entry in entries.values()) else ""
            times = duration(ours.first_call_s), duration(ours.median_s)
            rows.append([str(workload), strategy, *times, *cells, note])
    headings = ["product", "strategy", "first call", "Tunewright", "FLINT", "gain"]
    text = f"Products modulo a prime, with {thread_count()} threads and identical results:\n\n"
    text += table([*headings, "galois", "gain", ""], rows)
    if gains:
        mean = ratio(statistics.geometric_mean(gains))
        text += f"\n\nOn the largest: {mean} FLINT's speed in the geometric mean."
    text += "\n\ngalois is left out of large products that it would do in Python's integers."
    return text, data


def _race(
    workers: dict[str, Worker], workload: Workload, options: argparse.Namespace
) -> tuple[dict[str, Entry], str]:
    workers = {name: worker for name, worker in workers.items() if workload.suits(name)}
    entries, replies = {name: Entry() for name in workers}, {}
    for name, entry in entries.items():
        with entry.noting_failure():
            reply = workers[name].call(
                "prepare", name=name, workload=workload, budget=options.budget
            )
            entry.first_call_s, replies[name] = reply["first_call_s"], reply
            if reply["digest"] != replies.get(OURS, reply)["digest"]:
                raise WrongResult(f"{name} and Tunewright differ on {workload}")
    time_rounds(workers, entries, options.rounds)
    for name, entry in entries.items():
        if entry.failure and (name == OURS or entry.failure.startswith("wrong")):
            raise WorkerError(entry.failure)
    return entries, replies[OURS]["strategy"]
