"""A matrix product's tile sizes and knobs, each combination compiled and measured many times."""

from __future__ import annotations

import json
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from time import perf_counter_ns

import numpy as np

import tunewright as tw
from tunewright.backends.cpu.cost_model import CYCLES_PER_NS, CostModel
from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.records import Geometry, Options

SIZE = 512
SPACE = {
    "tile_rows": (12, 24, 48, 96, 192, 512),
    "tile_columns": (32, 64, 128, 512),
    "reduction_block": (0, 64, 256),
    "rows": (0, 4),
    "in_place": (0, 1),
    "vector_outer": (0, 1),
}
_FORMAT_VERSION = 1
_THREADS = 1  # So that a program on another core does not reorder the table.


@dataclass
class Row:
    parameters: dict[str, int]
    estimate_ns: float
    samples_ns: list[int]

    @property
    def true_ns(self) -> float:
        """The lower quartile: noise only adds time, and the least sample is a matter of luck."""
        return float(np.quantile(self.samples_ns, 0.25))


@tw.kernel
def _gemm(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1]):
            acc += a[i, k] @ b[k, j]
        out[i, j] = acc


def compile_all(
    space: Mapping[str, Sequence[int]], size: int
) -> list[tuple[Row, Callable[[], None]]]:
    """Every point's row, still without samples, and its call. Each is checked against NumPy."""
    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    out, expected = np.empty_like(a), np.einsum("ik,kj->ij", a, b, dtype=np.float64)
    choices = _gemm._prepare({"a": a, "b": b, "out": out}).choices
    definition, target = choices.kernel.definition, choices.backend.instructions
    model = cache(lambda knobs: CostModel(definition, target, knobs, [None, None]))
    compiled = []
    for values in product(*space.values()):
        point = dict(zip(space, values, strict=True))
        tile = point["tile_rows"], point["tile_columns"]
        knobs = Knobs(**{name: point[name] for name in point if name in Knobs._fields})
        estimate = model(knobs).estimate(tile, _THREADS).cycles / CYCLES_PER_NS
        options = Options(Geometry(tile, _THREADS), knobs.changed())
        pinned = _gemm.using(replace(choices.candidates[0], options=options, score=estimate))
        out.fill(np.nan)
        pinned(a, b, out)
        if not np.abs(out - expected).max() < 1e-5 * size:
            raise AssertionError(f"the product is wrong at {point}")
        compiled.append((Row(point, estimate, []), partial(pinned, a, b, out)))
    return compiled


def measure(compiled: list[tuple[Row, Callable[[], None]]], rounds: int) -> list[Row]:
    """Each round has another order, so that a slow spell falls on no region of the space."""
    dice = random.Random(0)
    for _ in range(rounds):
        for row, call in dice.sample(compiled, len(compiled)):
            start = perf_counter_ns()
            call()
            row.samples_ns.append(perf_counter_ns() - start)
    return [row for row, _ in compiled]


def save(rows: list[Row], path: Path) -> None:
    document = {"version": _FORMAT_VERSION, "rows": [asdict(row) for row in rows]}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document), encoding="utf-8")


def load(path: Path) -> list[Row]:
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
        if document["version"] != _FORMAT_VERSION:
            raise ValueError(f"its version is {document['version']}, not {_FORMAT_VERSION}")
        return [Row(**row) for row in document["rows"]]
    except (OSError, ValueError, KeyError, TypeError) as problem:
        raise SystemExit(f"{path} is not a table of this suite: {problem!r}") from None
