"""Freivalds' check of a modular product, for any modulus.

A wrong row passes one random vector with probability at most 1/p, where p is the least prime
factor of the modulus. So a small factor takes many vectors: 40 for an even modulus.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.integers import is_prime
from tunewright.exact.modular.choosing import chooser_for
from tunewright.exact.modular.operands import Matrix, operand
from tunewright.support.errors import Error

_CERTAINTY_BITS = 40
_LARGEST_DIVISOR = 1024


def vector_count(modulus: int) -> int:
    divisors = (n for n in range(2, _LARGEST_DIVISOR) if modulus % n == 0)
    least = modulus if is_prime(modulus) else next(divisors, _LARGEST_DIVISOR)
    return math.ceil(_CERTAINTY_BITS / (least.bit_length() - 1))


def check_product(a: NDArray[Any], b: NDArray[Any], result: Matrix, modulus: int) -> None:
    """For stacks of matrices. A wrong result passes with probability at most 2**-40."""

    def times(x: NDArray[Any], y: NDArray[Any]) -> Matrix:
        left, right = operand(x, modulus), operand(y, modulus)
        # Each term of the check then goes another way than in a large product.
        return chooser_for(left, right, modulus).multiply(left.values, right.values, "direct")

    # Fresh entropy: the bound holds only if the error cannot depend on the vectors.
    shape = len(b), b.shape[2], vector_count(modulus)
    vectors = np.random.default_rng().integers(modulus - 1, size=shape, endpoint=True)
    wrong = (times(a, times(b, vectors)) != times(result, vectors)).any(axis=2)
    wrong |= (result.min(axis=2) < 0) | (result.max(axis=2) > modulus - 1)
    if wrong.any():
        row = int(wrong.argmax()) % wrong.shape[1]
        raise Error(f"the product modulo {modulus} failed Freivalds' check in row {row}")
