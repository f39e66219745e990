"""`matmul_mod`, and the same product for callers that have checked their arguments."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.integers import checked_modulus, residues

Matrix = NDArray[np.int64]


def matmul_mod(a: Any, b: Any, modulus: int) -> Matrix:
    modulus = checked_modulus(modulus)
    return product(residues(a, modulus, "a"), residues(b, modulus, "b"), modulus)


def product(a: Matrix, b: Matrix, modulus: int) -> Matrix:
    if a.shape[-1] * (modulus - 1) ** 2 < 2**63:
        return residues(residues(a, modulus) @ residues(b, modulus), modulus)
    return residues(np.asarray(a.astype(object) @ b.astype(object), object), modulus)


class Multiplier:
    def __init__(self, a: Matrix, modulus: int) -> None:
        self._a, self._modulus = a.copy(), modulus

    def __call__(self, b: Matrix) -> Matrix:
        return product(self._a, b, self._modulus)
