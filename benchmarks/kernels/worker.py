"""The side of the suite that runs in a contestant's process."""

from __future__ import annotations

import importlib
from time import perf_counter

import numpy as np

from benchmarks.harness.entries import one_round
from benchmarks.harness.timing import Timer
from benchmarks.kernels.contestants import CONTESTANTS
from benchmarks.kernels.workloads import WORKLOADS


class Entrant:
    def first_call(self, contestant: str, workload: str, budget: float, result: str) -> float:
        """Seconds to compile the kernel, tune it if this contestant does, and run it once."""
        entrant, args = CONTESTANTS[contestant], WORKLOADS[workload].make_arguments()
        importlib.import_module(entrant.package)
        start = perf_counter()
        self._function, self._args = entrant.prepare(WORKLOADS[workload], args, budget)
        returned = self._function(*self._args)
        seconds = perf_counter() - start
        np.save(result, entrant.finish(args[-1] if returned is None else returned))
        self._timer = None
        return seconds

    def round(self, seconds: float) -> tuple[float, float]:
        self._timer = self._timer or Timer(self._function, self._args)
        return one_round(self._timer, seconds)
