"""The workloads: an example, and the sizes to run it at.

An example has a kernel of its own name, whose last argument is the output, and the functions
`make_arguments(*sizes)`, `reference(*inputs)` and `check(output, expected)`.
"""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.harness.entries import WrongResult


@dataclass(frozen=True)
class Workload:
    name: str
    example: str
    sizes: tuple[int, ...] = ()  # The example's own, if none are given.

    @property
    def kernel_name(self) -> str:
        return self.example.partition("_")[2]

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(f"examples.{self.example}")

    def make_arguments(self) -> tuple[Any, ...]:
        """The output is spoilt, so that a contestant that leaves part of it alone is wrong."""
        *inputs, output = self.module.make_arguments(*self.sizes)
        output.fill(np.nan if output.dtype.kind == "f" else -1)
        return *inputs, output

    def expected(self) -> np.ndarray:
        return self.module.reference(*self.make_arguments()[:-1])

    def check(self, output: np.ndarray, expected: np.ndarray) -> None:
        try:
            self.module.check(output, expected)
        except AssertionError as error:
            raise WrongResult(" ".join(str(error).split())[:200]) from None


_EXAMPLES = (
    Workload("add", "01_vector_add"),
    Workload("softmax", "02_softmax"),
    Workload("matmul", "03_matmul"),
    Workload("attention", "04_attention"),
    Workload("convolution", "05_convolution"),
    Workload("histogram", "06_histogram"),
    Workload("sparse", "07_sparse_matvec"),
    Workload("mandelbrot", "08_mandelbrot"),
    Workload("monte-carlo", "09_monte_carlo"),
)
_EXTRAS = (
    Workload("matmul-ragged", "03_matmul", (1000, 777, 1111)),
    Workload("launch", "01_vector_add", (16,)),
)

WORKLOADS = {workload.name: workload for workload in (*_EXAMPLES, *_EXTRAS)}
GROUPS = {"examples": [workload.name for workload in _EXAMPLES], "all": list(WORKLOADS)}
