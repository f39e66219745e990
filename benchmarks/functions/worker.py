"""The side of the suite that runs in a contestant's process."""

from __future__ import annotations

from time import perf_counter

import numpy as np

from benchmarks.functions.contestants import CONTESTANTS
from benchmarks.functions.workload import Workload, normal
from benchmarks.functions.workloads import WORKLOADS
from benchmarks.harness import memory
from benchmarks.harness.entries import one_round
from benchmarks.harness.timing import Timer

# Large enough to start the threads, and unlike any workload.
_PRIMER = Workload("primer", lambda x: (x * x - x).sum(axis=1), (normal(512, 512),))


class Entrant:
    def start(self, contestant: str) -> None:
        self._driver = CONTESTANTS[contestant].driver()

    def prime(self) -> float:
        """Seconds for the very first compile, which also loads the compiler."""
        start = perf_counter()
        function = self._driver.build(_PRIMER)
        function(*map(self._driver.convert, _PRIMER.make_inputs()))
        return perf_counter() - start

    def load(self, workload: str, inputs: list[str]) -> None:
        start = perf_counter()
        self._function = self._driver.build(WORKLOADS[workload])
        self._build_seconds = perf_counter() - start
        self._args = [self._driver.convert(np.load(path)) for path in inputs]
        self._timer = None

    def first_call(self, budget: float, result: str) -> float:
        """Seconds to wrap the formula, tune it if this contestant does, and get one result."""
        start = perf_counter()
        self._driver.tune(self._function, self._args, budget)
        value = self._function(*self._args)
        seconds = perf_counter() - start
        np.save(result, np.asarray(value))
        return self._build_seconds + seconds

    def round(self, seconds: float) -> tuple[float, float]:
        self._timer = self._timer or Timer(self._function, self._args)
        return one_round(self._timer, seconds)

    def peak_growth(self) -> int | None:
        return memory.peak_growth(lambda: self._function(*self._args))
