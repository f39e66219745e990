"""The parts of the suite that use the tuner as a user does, in a process with an empty cache."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median

import numpy as np

import tunewright as tw
from benchmarks.harness.timing import Timer, alternate
from tunewright.support.system import usable_cores

GAP = 0.15
_STEPS = 100
_ROUND_SECONDS = 0.05


class Trials:
    def choose_under_load(self, runs: int, budget: float) -> dict[str, float]:
        """The slower candidate does 15% more of the same work, and is the default."""
        x = np.random.default_rng(0).random(4096)
        slow, fast = partial(_work, round(_STEPS * (1 + GAP))), partial(_work, _STEPS)
        slow_s, fast_s = _seconds_a_call([slow, fast], x, rounds=5)
        right = 0
        with _other_cores_loaded(), tw.settings(budget=budget):
            for run in range(runs):
                tuned = tw.autotune({"slow": slow, "fast": fast}, name=f"pair {run}")
                right += tuned.tune(x).selected == "fast"
        return {"right": right, "runs": runs, "measured_gap": slow_s / fast_s - 1}

    def row_counts(self, count: int, mode: str, budget: float) -> dict[str, dict[str, int]]:
        functions = {
            "tw.jit": tw.jit(_row_sums),
            "tw.autotune": tw.autotune({"sum": _row_sums, "einsum": _row_products}, name="rows"),
        }
        rows, counts = np.random.default_rng(0).random((count, 64)), {}
        with tw.settings(budget=budget, tune=mode):
            for name, function in functions.items():
                before = tw.stats()
                for length in range(1, count + 1):
                    np.testing.assert_allclose(function(rows[:length]), _row_sums(rows[:length]))
                after = tw.stats()
                counts[name] = {
                    "compilations": after.compiles - before.compiles,
                    "tunings": after.tunings - before.tunings,
                    "trials": after.trials - before.trials,
                }
        return counts

    def warm_call(self, rounds: int) -> dict[str, float]:
        x = np.zeros(16)
        tuned = tw.autotune({"one": _first, "other": _first}, name="warm")
        tuned.tune(x)
        direct_s, tuned_s = _seconds_a_call([_first, tuned], x, rounds)
        return {"direct_s": direct_s, "autotuned_s": tuned_s}


def _work(steps, x):
    for _ in range(steps):
        result = np.sin(x)
    return result


def _row_sums(x):
    return (x * x).sum(axis=1)


def _row_products(x):
    return np.einsum("ij,ij->i", x, x)


def _first(x):
    return x


def _seconds_a_call(functions: list[Callable], x: np.ndarray, rounds: int) -> list[float]:
    samples = {Timer(function, (x,)): [] for function in functions}
    for timer in alternate(list(samples), rounds):
        samples[timer] += timer.round(_ROUND_SECONDS)
    return [median(each) for each in samples.values()]


@contextmanager
def _other_cores_loaded() -> Iterator[None]:
    # It streams through more memory than the caches hold, and ends when this process does.
    script = (
        "import os\nparent, data = os.getppid(), bytearray(1 << 26)\nprint(flush=True)\n"
        "while os.getppid() == parent: data.reverse()"
    )
    with ExitStack() as stack:
        for _ in range(max(1, usable_cores() - 1)):
            load = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE)
            stack.enter_context(load)
            stack.callback(load.kill)
            load.stdout.readline()
        yield
