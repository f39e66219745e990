"""The thirteen formulas, with their inputs."""

from __future__ import annotations

import math

from benchmarks.functions import formulas
from benchmarks.functions.workload import Workload, label_error, normal, uniform


def _product(name: str, m: int, k: int, n: int) -> Workload:
    return Workload(name, formulas.matmul, (normal(m, k), normal(k, n)), flops=2 * m * k * n)


_PLACE = (uniform(2_000_000, -math.pi / 2, math.pi / 2), uniform(2_000_000, -math.pi, math.pi))

FORMULAS = (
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
        result_dtype="int64",
    ),
)
