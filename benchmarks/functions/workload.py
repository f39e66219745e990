"""A workload: a formula, its random inputs, and how a result is judged."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.functions import formulas
from benchmarks.harness.entries import WrongResult

Input = Callable[[np.random.Generator], np.ndarray]

_TOLERANCE = {"float32": 1e-4, "float64": 1e-10}


def normal(*shape: int, deviation: float = 1.0) -> Input:
    return lambda rng: rng.normal(0, deviation, shape)


def uniform(size: int | tuple[int, ...], low: float, high: float) -> Input:
    return lambda rng: rng.uniform(low, high, size)


def value_error(inputs: Sequence[np.ndarray], expected: np.ndarray, got: np.ndarray) -> float:
    """The largest relative error. The typical size is added, as sums that cancel lose digits."""
    size = np.abs(expected)
    return float(np.max(np.abs(got - expected.astype(np.float64)) / (size + size.mean())))


def label_error(inputs: Sequence[np.ndarray], expected: np.ndarray, got: np.ndarray) -> float:
    """How much further the chosen centre is than the nearest: rounding may settle a near tie."""
    points, centres = (array.astype(np.float64) for array in inputs)
    if got.dtype.kind != "i" or got.min() < 0 or got.max() >= len(centres):
        raise WrongResult("the labels are not indices of centres")
    chosen, nearest = (((points - centres[labels]) ** 2).sum(axis=1) for labels in (got, expected))
    return float(np.max(chosen / nearest - 1))


@dataclass(frozen=True)
class Workload:
    name: str
    formula: Callable[..., np.ndarray]
    inputs: tuple[Input, ...]
    dtype: str = "float32"
    flops: int = 0  # Of products and pair interactions. Zero where memory sets the roofline.
    error: Callable[[Sequence[np.ndarray], np.ndarray, np.ndarray], float] = value_error
    result_dtype: str | None = None  # If it is not `dtype`.

    @property
    def is_bare_product(self) -> bool:
        return self.formula is formulas.matmul

    def make_inputs(self) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        return [_floats_as(make(rng), self.dtype) for make in self.inputs]

    def reference(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return self.formula(*(_floats_as(array, "float64") for array in inputs))

    def check(self, inputs: Sequence[np.ndarray], expected: np.ndarray, got: np.ndarray) -> float:
        """The error of a right result. A wrong one raises WrongResult."""
        if got.shape != expected.shape:
            raise WrongResult(f"the shape is {got.shape}, not {expected.shape}")
        if self.error is value_error and got.dtype != (dtype := self.result_dtype or self.dtype):
            raise WrongResult(f"the dtype is {got.dtype}, not {dtype}")
        error, tolerance = self.error(inputs, expected, got), _TOLERANCE[self.dtype]
        if not error <= tolerance:
            raise WrongResult(f"the error is {error:.2g}, and {tolerance:g} is allowed")
        return error


def _floats_as(array: np.ndarray, dtype: str) -> np.ndarray:
    return array.astype(dtype) if array.dtype.kind == "f" else array
