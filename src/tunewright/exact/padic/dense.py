"""The product of two matrices of residues, with every term, and the precision that it has."""

from __future__ import annotations

from typing import Any

import numpy as np

from tunewright.exact.modular import product
from tunewright.exact.padic.pointwise.chains import Elements
from tunewright.exact.padic.routines import Routine
from tunewright.exact.padic.storage import Counts, Modulus, Residues
from tunewright.exact.padic.wide_product import wide_product
from tunewright.language.intrinsics import tiles


def dense_product(a: Residues, b: Residues, modulus: Modulus) -> Residues:
    if not a.size or not b.size:
        return np.zeros((a.shape[0], b.shape[1]), modulus.dtype)
    return wide_product(a, b, modulus, (0, 0)) if modulus.is_wide else product(a, b, modulus.value)


def product_precision(a: Elements, b: Elements) -> Counts | None:
    """A sum is known as well as its worst term, and a term as in a pointwise product."""
    known_a, known_b = a.stored().known, b.stored().known
    if known_a is None and known_b is None:
        return None
    known = np.full((a.shape[0], b.shape[1]), a.modulus.precision, np.int32)
    if known_a is not None:
        _lower(np.ascontiguousarray(known_a), b.valuations(), known)
    if known_b is not None:
        _lower(a.valuations(), np.ascontiguousarray(known_b), known)
    return known


@Routine
def _lower(left: Any, right: Any, least: Any) -> None:
    for i, j in tiles(least.shape):
        found = least[i, j]
        for k in tiles(left.shape[1]):
            found = np.minimum(found, (left[i, k][:, :, None] + right[k, j][None]).min(axis=1))
        least[i, j] = found
