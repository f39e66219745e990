"""A loaded artifact's start beside `import numpy`, and its warm calls beside its function's."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import tunewright as tw
from benchmarks.harness.results import SuiteResult
from benchmarks.harness.tables import duration, ratio, table
from benchmarks.harness.timing import Timer, alternate

_STARTS_PER_ROUND, _ROUND_SECONDS = 3, 0.1
_FIRST_RESULT = """
import sys, numpy as np, tunewright as tw
tw.load(sys.argv[1])(np.ones((256, 1024), np.float32))
"""
_RANDOM = np.random.default_rng(0)
_WEIGHTS = _RANDOM.standard_normal((2, 512, 512), np.float32) / 20


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def axpy(x, y, a):
    return a * x + y


def two_layers(x):
    return np.tanh(np.maximum(x @ _WEIGHTS[0], 0) @ _WEIGHTS[1])


def moments(x, scale):
    return {"mean": x.mean() * (scale / 2), "spread": x.std(axis=0)}


def _floats(*shape: int) -> Any:
    return _RANDOM.standard_normal(shape, np.float32)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has only the common ones."""


def run(options: argparse.Namespace) -> SuiteResult:
    workloads = {
        "softmax, 256 by 1024": (softmax, _floats(256, 1024)),
        "axpy, 64 elements": (axpy, _floats(64), _floats(64), 2.0),
        "two layers, 128 by 512": (two_layers, _floats(128, 512)),
        "moments as a dict, 64 by 64": (moments, _floats(64, 64), 3.0),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with tw.settings(cache_dir=folder / "cache", tune="cache-only"):
            warm = {
                title: _warm(folder / f"{plain.__name__}.twa", plain, arguments, options)
                for title, (plain, *arguments) in workloads.items()
            }
        numpy, first = _starts(folder / "softmax.twa", options.rounds)
    rows = [
        [
            title,
            duration(r["function"]),
            duration(r["artifact"]),
            ratio(r["artifact"] / r["function"]),
        ]
        for title, r in warm.items()
    ]
    start = ["softmax", duration(numpy), duration(first), ratio(first / numpy)]
    markdown = "\n\n".join(
        [
            table(["a new process", "`import numpy`", "first result", "ratio"], [start]),
            table(["a warm call", "function", "artifact", "ratio"], rows),
        ]
    )
    data = {"import_numpy": numpy, "first_result": first, "warm": warm}
    return SuiteResult(markdown, data, all(each["agrees"] for each in warm.values()))


def _warm(path: Path, plain: Any, arguments: list[Any], options: argparse.Namespace) -> Any:
    function = tw.jit(plain, strict=True)
    function.tune(*arguments, budget=options.budget)
    function.export(path, *arguments)
    contestants = {"function": function, "artifact": tw.load(path)}
    timers = {name: Timer(each, arguments) for name, each in contestants.items()}
    samples: dict[str, list[float]] = {name: [] for name in timers}
    for name in alternate(list(timers), options.rounds):
        samples[name] += timers[name].round(_ROUND_SECONDS)
    results = contestants["artifact"](*arguments), plain(*arguments)
    parts = (each.values() if isinstance(each, dict) else [each] for each in results)
    agrees = all(np.allclose(a, b, atol=1e-4) for a, b in zip(*parts, strict=True))
    return {**{name: median(each) for name, each in samples.items()}, "agrees": agrees}


def _starts(path: Path, rounds: int) -> tuple[float, float]:
    """Whole processes, with no cache of kernels, and with bytecode as an install has it."""
    environment = {
        **os.environ,
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(path.parent / "bytecode"),
        "TUNEWRIGHT_CACHE_DIR": str(path.parent / "empty"),
    }
    times: dict[str, list[float]] = {"import numpy": [], _FIRST_RESULT: []}
    for script in alternate(list(times), 1 + _STARTS_PER_ROUND * rounds):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", script, path], env=environment, check=True)
        times[script].append(time.perf_counter() - started)
    numpy, first = (median(each[1:]) for each in times.values())
    return numpy, first
