"""From the start of a process with a warm cache to its first result, beside importing NumPy."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from benchmarks.harness.process import WorkerError
from benchmarks.harness.timing import alternate

_OURS = (str(Path(__file__).with_name("first_result.py")),)
_NUMPY = ("-c", "import numpy; print(flush=True)")


@dataclass(frozen=True)
class Startup:
    numpy_s: float
    warm_s: float
    compiles: int  # Over all the warm runs.
    tunings: int


def measure(scratch: Path, rounds: int) -> Startup:
    # Under "explore" a process that missed the stored record would tune again, and show it.
    env = os.environ | {
        "TUNEWRIGHT_CACHE_DIR": str(scratch / "startup"),
        "TUNEWRIGHT_TUNE": "explore",
        "TUNEWRIGHT_BUDGET": "0.5",
    }
    env.pop(
        "PYTHONDONTWRITEBYTECODE", None
    )  # An installed package has its bytecode, as NumPy does.
    _first_line(_OURS, env, scratch)
    runs: dict[tuple[str, ...], list[tuple[float, str]]] = {_NUMPY: [], _OURS: []}
    for command in alternate(list(runs), rounds):
        runs[command].append(_first_line(command, env, scratch))
    numpy_s, warm_s = (statistics.median(s for s, _ in runs[key]) for key in (_NUMPY, _OURS))
    counts = [map(int, line.split()) for _, line in runs[_OURS]]
    return Startup(numpy_s, warm_s, *map(sum, zip(*counts, strict=True)))


def _first_line(
    arguments: tuple[str, ...], env: dict[str, str], scratch: Path
) -> tuple[float, str]:
    with open(scratch / "startup.log", "w+") as log:
        start = perf_counter()
        with subprocess.Popen(
            [sys.executable, *arguments], env=env, stdout=subprocess.PIPE, stderr=log, text=True
        ) as process:
            line = process.stdout.readline()
            seconds = perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise WorkerError(f"the process ended with status {process.returncode}\n{log.read()}")
    return seconds, line
