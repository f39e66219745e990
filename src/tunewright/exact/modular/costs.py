"""Estimates a scheme's time, in cycles of one core. It has to rank; the tuner measures."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.targets import Target
from tunewright.exact.modular.bounds import FLOAT64, INT16
from tunewright.exact.modular.schemes import Direct, Primes, Scheme

_LAUNCH = 25_000
"""With the Python around it, during which the other cores idle."""
_VECTOR_STEP, _PAIRED_STEP, _UNPAIRED_STEP = 0.55, 0.7, 0.8
_DIRECT_STEP = 1.0
ADDITION = 5.0
"""Of two residues that come from memory."""


class Shape(NamedTuple):
    stack: int
    rows: int
    depth: int
    columns: int


def estimate(scheme: Scheme, shape: Shape, target: Target) -> float:
    stack, rows, depth, columns = shape
    planes, lane, chunks = len(scheme.weights), scheme.lane, -(-depth // scheme.chunk)
    left, right, results = rows * depth, depth * columns, rows * columns
    combining = chunks * results * (4 + planes * (4.5 if lane is FLOAT64 else 2.2))
    if isinstance(scheme, Direct):
        cutting = left * (0.5 + scheme.counts[0]) + right * (0.5 + scheme.counts[1])
        products = planes * left * columns * _DIRECT_STEP / (target.vector_bytes // 8)
        # Limbs are cut again for each tile that uses them.
        cutting *= 1 + min(rows, columns) / 16
        return stack * (cutting + products + combining) + 2 * chunks * _LAUNCH
    step, terms = _VECTOR_STEP, target.vector_bytes // lane.sums.itemsize
    if lane is INT16:
        step, terms = (
            (_PAIRED_STEP, 2 * terms) if target.multiplies_pairs else (_UNPAIRED_STEP, terms)
        )
    # The product's kernel reads each plane back, and packs it.
    each = (2.2 if isinstance(scheme, Primes) else 0.8) + 0.5 * lane.terms.itemsize
    cutting = (left + right) * (1.5 + planes * each)
    products = planes * left * columns * step / terms
    return stack * (cutting + products + combining) + 4 * chunks * _LAUNCH
