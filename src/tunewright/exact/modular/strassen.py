"""One level of Winograd's form of Strassen's algorithm, on residues: 7 products and 15 sums."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.modular import kernels
from tunewright.exact.modular.operands import Matrix, as_word, new_matrix, reduced

Run = Callable[[NDArray[Any], NDArray[Any]], Matrix]


def strassen_winograd(multiply: Run, modulus: int, a: NDArray[Any], b: NDArray[Any]) -> Matrix:
    """For stacks of one matrix. `multiply` takes halves, rounded up, with any residues."""
    word = as_word(modulus)

    def add(x: Matrix, y: Matrix, out: Matrix | None = None, subtracts: bool = False) -> Matrix:
        out = new_matrix(len(x), x.shape[1], np.int64) if out is None else out
        kernels.add_residues(x, y, out, word, subtracts)
        return out

    def less(x: Matrix, y: Matrix, out: Matrix | None = None) -> Matrix:
        return add(x, y, out, True)

    def times(x: Matrix, y: Matrix) -> Matrix:
        return multiply(x[None], y[None]).reshape(len(x), -1)

    a11, a12, a21, a22 = _quarters(_even_residues(a[0], modulus))
    b11, b12, b21, b22 = _quarters(_even_residues(b[0], modulus))
    out = new_matrix(2 * len(a11), 2 * b11.shape[1], np.int64)
    c11, c12, c21, c22 = _quarters(out)

    corner = times(a11, b11)
    add(corner, times(a12, b21), c11)
    s1, t1 = add(a21, a22), less(b12, b11)
    s2, t2 = less(s1, a11), less(b22, t1)
    shared, side = add(corner, times(s2, t2)), times(s1, t1)
    add(add(shared, side), times(less(a12, s2), b22), c12)
    lower = add(shared, times(less(a11, a21), less(b22, b12)))
    less(lower, times(a22, less(t2, b21)), c21)
    add(lower, side, c22)
    return np.ascontiguousarray(out[None, : a.shape[1], : b.shape[2]])


def _even_residues(values: NDArray[Any], modulus: int) -> Matrix:
    matrix = reduced(values, modulus)
    padding = [(0, extent % 2) for extent in matrix.shape]
    return np.pad(matrix, padding) if any(extra for _, extra in padding) else matrix


def _quarters(matrix: Matrix) -> list[Matrix]:
    return [part for half in np.vsplit(matrix, 2) for part in np.hsplit(half, 2)]
