"""The thirteen workloads at two sizes: one that fills a large GPU, and a small and ragged one."""

from __future__ import annotations

import math
from dataclasses import replace

from benchmarks.functions.formula_sizes import FORMULAS
from benchmarks.functions.workload import Input, Workload, normal, uniform

WORKLOADS = {workload.name: workload for workload in FORMULAS}
"""At the sizes for a CPU."""

Sized = tuple[tuple[Input, ...], int]
"""The inputs, and the flops as `Workload` counts them."""


def _rows(rows: int, columns: int, vectors: int) -> Sized:
    return (normal(rows, columns), *[normal(columns)] * vectors), 0


def _product(m: int, k: int, n: int) -> Sized:
    return (normal(m, k), normal(k, n)), 2 * m * k * n


def _mlp(rows: int, width: int, hidden: int) -> Sized:
    up = normal(width, hidden, deviation=width**-0.5)
    down = normal(hidden, width, deviation=hidden**-0.5)
    return (normal(rows, width), up, normal(hidden), down), 4 * rows * width * hidden


def _attention(heads: int, length: int, width: int) -> Sized:
    return (normal(heads, length, width),) * 3, 4 * heads * length**2 * width


def _places(pairs: int) -> Sized:
    return (uniform(pairs, -math.pi / 2, math.pi / 2), uniform(pairs, -math.pi, math.pi)) * 2, 0


def _bodies(count: int) -> Sized:
    return (normal(count, 3), uniform(count, 0.5, 2)), 18 * count**2


def _clusters(points: int, centres: int, width: int) -> Sized:
    return (normal(points, width), normal(centres, width)), 3 * points * centres * width


# Where memory sets the pace, the large data are several times the size of any GPU's cache.
_SIZES: dict[str, tuple[Sized, Sized]] = {
    "gelu": (_rows(16384, 3072, 1), _rows(37, 300, 1)),
    "softmax": (_rows(49152, 1024, 0), _rows(37, 203, 0)),
    "layernorm": (_rows(65536, 768, 2), _rows(37, 96, 2)),
    "matmul": (_product(4096, 4096, 4096), _product(131, 100, 141)),
    "matmul-small": (_product(64, 64, 64), _product(64, 64, 64)),
    "matmul-thin": (_product(8, 8192, 8192), _product(8, 300, 260)),
    "mlp": (_mlp(8192, 768, 3072), _mlp(35, 48, 136)),
    "tiny": ((WORKLOADS["tiny"].inputs, 0),) * 2,
    "attention": (_attention(96, 1024, 64), _attention(3, 75, 64)),
    "jacobi": (((normal(6144, 6144),), 0), ((normal(67, 131),), 0)),
    "haversine": (_places(16_000_000), _places(5003)),
    "nbody": (_bodies(16384), _bodies(150)),
    "kmeans": (_clusters(1_000_000, 64, 16), _clusters(501, 64, 16)),
}


def _at_size(place: int) -> dict[str, Workload]:
    return {
        name: replace(workload, inputs=_SIZES[name][place][0], flops=_SIZES[name][place][1])
        for name, workload in WORKLOADS.items()
    }


LARGE, SMALL = _at_size(0), _at_size(1)
MEMORY_BOUND = ("gelu", "softmax", "layernorm", "matmul-thin", "jacobi")

TASKS = {
    "tasks-round-trip": (1, 1, 16),
    "tasks-batch": (1024, 1, 16),
    "tasks-chains": (8, 25, 4096),
}
"""For the megakernel: independent chains, the kernels in each, and the length of their arrays."""
