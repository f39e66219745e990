"""From a family, a seed and a device to a case."""

import random

import numpy as np

from tests.fuzz.arrays import Array
from tests.fuzz.routes import routes_for
from tests.fuzz.writers import (
    early_exits,
    float_formulas,
    grid_kernels,
    numpy_programs,
    overlapping_writes,
    row_loops,
    tile_kernels,
)
from tunewright.graph.strategies import POLICIES

WRITERS = {
    "numpy": numpy_programs,
    "floats": float_formulas,
    "writes": overlapping_writes,
    "tiles": tile_kernels,
    "grid": grid_kernels,
    "rows": row_loops,
    "exits": early_exits,
}
SMALL, LARGE = 4000, 600_000
"""The most elements of an array."""


def _finite(argument):
    is_float = isinstance(argument, Array) and np.dtype(argument.dtype).kind == "f"
    return argument._replace(extremes=False) if is_float else argument


def case_of(family, seed, device, most=SMALL, cpu_target="auto", detours=0.15):
    rng = random.Random(f"{family} {seed}")
    case = WRITERS[family].write(rng, most)
    if device.startswith("webgpu"):  # An adapter may assume that no float is NaN or infinite.
        case = case._replace(arguments=tuple(map(_finite, case.arguments)))
    candidate = rng.choice([0, rng.randrange(1, 1000)])
    case = case._replace(device=device, candidate=candidate, cpu_target=cpu_target)
    if case.front == "kernel":
        case = case._replace(mode=rng.choice(["checked"] * 5 + ["unchecked"] * 4 + ["validate"]))
    else:
        strategy = rng.choice([*POLICIES, None, None, None])
        case = case._replace(strategy=strategy, as_if_large=most == SMALL and rng.random() < 0.5)
    # A kernel's candidate need not fit other arguments.
    if rng.random() < 0.4 and not (case.front == "kernel" and candidate):
        case = case._replace(variation=rng.randrange(1, 1000))
    if rng.random() < detours:
        case = case._replace(route=rng.choice(routes_for(case) or ["direct"]))
    return case
