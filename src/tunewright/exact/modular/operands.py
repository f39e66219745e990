"""Brings an operand within the modulus, and finds how large its residues are."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tunewright.exact.integers import residues
from tunewright.exact.modular import kernels
from tunewright.runtime.execute import allocate
from tunewright.runtime.program import Allocation

Matrix = NDArray[np.int64]

_WORTH_A_KERNEL = 1 << 17
_BITS_APART = 4
"""Bounds are rounded up to so many bits, so that similar data share a plan."""


class Operand(NamedTuple):
    """A stack of matrices with values in (-modulus, modulus), and a bound on them once centred."""

    values: NDArray[Any]
    largest: int


def as_word(modulus: int) -> int:
    """The int64 with the same bits."""
    return modulus if modulus < 2**63 else -modulus


def new_matrix(rows: int, columns: int, dtype: DTypeLike) -> NDArray[Any]:
    """Large ones come from the pool, since fresh pages would cost more than filling them."""
    if rows * columns < _WORTH_A_KERNEL // 16:
        return np.empty((rows, columns), dtype)
    kind = np.dtype(dtype)
    return allocate(Allocation(kind, (rows, columns), (columns * kind.itemsize, kind.itemsize)))


def operand(stack: NDArray[Any], modulus: int) -> Operand:
    """The stack is not empty. It is not copied if its values are in range."""
    if stack.dtype.kind == "O":
        stack = residues(stack, modulus)
    values = stack.reshape(-1, stack.shape[2])
    least, most = _range(values)
    if (largest := max(-least, most, 1)) < modulus:
        bits = -(-largest.bit_length() // _BITS_APART) * _BITS_APART
        return Operand(values.reshape(stack.shape), min((1 << bits) - 1, modulus // 2))
    return Operand(reduced(values, modulus).reshape(stack.shape), modulus // 2)


def reduced(values: NDArray[Any], modulus: int) -> Matrix:
    """A new matrix with values in [0, modulus)."""
    if values.size < _WORTH_A_KERNEL:
        return residues(values, modulus)
    out = new_matrix(len(values), values.shape[1], np.int64)
    kernels.reduce_values(values, out, as_word(modulus))
    return out


def _range(values: NDArray[Any]) -> tuple[int, int]:
    if values.size < _WORTH_A_KERNEL or values.itemsize < 4:
        return int(np.minimum.reduce(values, None)), int(np.maximum.reduce(values, None))
    extremes = np.zeros(2, values.dtype)
    kernels.find_range(values, extremes)
    return int(extremes[0]), int(extremes[1])
