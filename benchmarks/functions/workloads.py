"""The workloads: a formula, its random inputs, and how a result is judged."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.functions import formulas
from benchmarks.harness.entries import WrongResult

Input = Callable[[np.random.Generator], np.ndarray]

_TOLERANCE = {"float32": 1e-4, "float64": 1e-10}


def normal(*shape: int, deviation: float = 1.0) -> Input:
    return lambda rng: rng.normal(0, deviation, shape)


def uniform(size: int, low: float, high: float) -> Input:
    return lambda rng: rng.uniform(low, high, size)


def value_error(inputs: Sequence[np.ndarray], expected: np.ndarray, got: np.ndarray) -> float:
    """The largest relative error. The typical size is added, as sums that cancel lose digits."""
    if got.dtype != inputs[0].dtype:
        raise WrongResult(f"the dtype is {got.dtype}, not {inputs[0].dtype}")
    size = np.abs(expected)
    return float(np.max(np.abs(got - expected) / (size + size.mean())))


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

    @property
    def is_bare_product(self) -> bool:
        return self.formula is formulas.matmul

    def make_inputs(self) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        return [make(rng).astype(self.dtype) for make in self.inputs]

    def reference(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return self.formula(*(array.astype(np.float64) for array in inputs))

    def check(self, inputs: Sequence[np.ndarray], expected: np.ndarray, got: np.ndarray) -> float:
        """The error of a right result. A wrong one raises WrongResult."""
        if got.shape != expected.shape:
            raise WrongResult(f"the shape is {got.shape}, not {expected.shape}")
        error, tolerance = self.error(inputs, expected, got), _TOLERANCE[self.dtype]
        if not error <= tolerance:
            raise WrongResult(f"the error is {error:.2g}, and {tolerance:g} is allowed")
        return error


def _product(name: str, m: int, k: int, n: int) -> Workload:
    return Workload(name, formulas.matmul, (normal(m, k), normal(k, n)), flops=2 * m * k * n)


_PLACE = (uniform(2_000_000, -math.pi / 2, math.pi / 2), uniform(2_000_000, -math.pi, math.pi))

_ALL = (
    Workload("gelu", formulas.gelu, (normal(2048, 3072), normal(3072))),
    Workload("softmax", formulas.softmax, (normal(4096, 1024),)),
    Workload("layernorm", formulas.layernorm, (normal(4096, 768), normal(768), normal(768))),
    _product("matmul", 1024, 1024, 1024),
    _product("matmul-small", 64, 64, 64),
    _product("matmul-thin", 8, 2048, 2048),
    Workload(
        "mlp",
        formulas.mlp,
        (
            normal(256, 768),
            normal(768, 3072, deviation=768**-0.5),
            normal(3072),
            normal(3072, 768, deviation=3072**-0.5),
        ),
        flops=4 * 256 * 768 * 3072,
    ),
    Workload("tiny", formulas.tiny, (normal(16), normal(16))),
    Workload("attention", formulas.attention, (normal(12, 1024, 64),) * 3, flops=48 * 1024**2 * 64),
    Workload("jacobi", formulas.jacobi, (normal(2048, 2048),), "float64"),
    Workload("haversine", formulas.haversine, _PLACE * 2, "float64"),
    Workload("nbody", formulas.nbody, (normal(2048, 3), uniform(2048, 0.5, 2)), flops=18 * 2048**2),
    Workload(
        "kmeans",
        formulas.kmeans,
        (normal(50_000, 16), normal(64, 16)),
        flops=3 * 50_000 * 64 * 16,
        error=label_error,
    ),
)

WORKLOADS = {workload.name: workload for workload in _ALL}
GROUPS = {"first-eight": list(WORKLOADS)[:8], "all": list(WORKLOADS)}
