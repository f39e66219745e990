"""Runs a scheme: its tables, its scratch arrays and its launches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.modular import kernels
from tunewright.exact.modular.bounds import FLOAT_SPLIT, PIECE_BITS, SAFE_FLOAT
from tunewright.exact.modular.operands import Matrix, as_word, new_matrix
from tunewright.exact.modular.schemes import MOST_PLANES, Direct, Limbs, Primes, Scheme, Task
from tunewright.support.errors import Error

_MOST_SUMS_BYTES = 64 << 20
_FEWEST_ROWS = 256
"""Each block of rows packs the right operand again."""
_LARGEST_FLOAT_MODULUS = 2**31


def _centre(value: int, modulus: int) -> int:
    return (value + modulus // 2) % modulus - modulus // 2


def _prime_table(primes: tuple[int, ...], factors: list[int]) -> NDArray[np.float64]:
    """Tables have one shape, so that kernels are not compiled for each number of planes."""
    table = np.zeros((MOST_PLANES, 5))
    for row, prime, factor in zip(table, primes, factors, strict=False):
        pieces = (_centre(factor << PIECE_BITS * place, prime) for place in range(3))
        row[:] = prime, 1 / prime, *pieces
    return table


class Runner:
    """Call it with two stacks of matrices that are within the task's bounds."""

    def __init__(self, scheme: Scheme, task: Task) -> None:
        if not scheme.is_exact:
            raise Error(f"a blocked scheme was to be run: {scheme.obligations}")
        self._scheme, self._word, modulus = scheme, as_word(task.modulus), task.modulus
        self._count = count = len(scheme.weights)
        primes = scheme.primes if isinstance(scheme, Primes) else ()
        self._is_plain = (
            not primes
            and count == 1
            and modulus <= _LARGEST_FLOAT_MODULUS
            and scheme.chunk * task.left * task.right <= SAFE_FLOAT
        )
        self._weights = np.zeros((MOST_PLANES + 1, 2), np.int64)
        self._ratios = np.zeros((MOST_PLANES + 1, 3))
        for place, weight in enumerate((*scheme.weights, math.prod(primes))):
            halves = [_centre(weight << shift, modulus) for shift in (0, FLOAT_SPLIT)]
            self._weights[place] = halves
            self._ratios[place, :2] = [half / modulus for half in halves]
        self._ratios[: len(primes), 2] = [1 / prime for prime in primes]
        # The right operand carries the factors that make the weighted planes sum to the product.
        inverses = [pow(w, -1, prime) for w, prime in zip(scheme.weights, primes, strict=False)]
        self._tables = _prime_table(primes, [1] * count), _prime_table(primes, inverses)

    def __call__(self, a: NDArray[Any], b: NDArray[Any]) -> Matrix:
        (stack, rows, depth), columns = a.shape, b.shape[2]
        out, chunk = new_matrix(stack * rows, columns, np.int64), self._scheme.chunk
        row_bytes = self._count * columns * self._scheme.lane.sums.itemsize
        blocks = -(-rows // max(_MOST_SUMS_BYTES // row_bytes, _FEWEST_ROWS)) if stack == 1 else 1
        step = -(-rows // blocks)
        for start in range(0, depth, chunk):
            right = self._planes(b[:, start : start + chunk], 1)
            for top in range(0, rows, step):
                left = self._planes(a[:, top : top + step, start : start + chunk], 0)
                block = out[top : top + step] if blocks > 1 else out
                self._combine(self._sums(left, right, stack, len(block)), block, start > 0)
        return out.reshape(stack, rows, columns)

    def _planes(self, stack: NDArray[Any], side: int) -> NDArray[Any]:
        scheme, values = self._scheme, stack.reshape(-1, stack.shape[2])
        if isinstance(scheme, Direct):
            return values
        planes = new_matrix(self._count * len(values), values.shape[1], scheme.lane.terms)
        if isinstance(scheme, Limbs):
            kernels.split_into_limbs(values, planes, self._word, scheme.width, scheme.count)
        else:
            kernels.split_by_primes(values, planes, self._word, self._tables[side], self._count)
        return planes

    def _sums(self, left: NDArray[Any], right: NDArray[Any], stack: int, rows: int) -> NDArray[Any]:
        scheme = self._scheme
        sums = new_matrix(self._count * rows, right.shape[1], scheme.lane.sums)
        if isinstance(scheme, Direct):
            limbs = *scheme.widths, *scheme.counts
            if stack == right.shape[1] == 1:
                kernels.multiply_by_vector(left, right[:, 0], sums[:, 0], self._word, *limbs)
            else:
                sizes = stack, rows // stack
                kernels.multiply_directly(left, right, sums, self._word, *sizes, *limbs)
        else:
            kernels.multiply_planes(left, right, sums, self._count * stack, rows // stack)
        return sums

    def _combine(self, sums: NDArray[Any], out: Matrix, adds: bool) -> None:
        # As vectors they need code for fewer shapes.
        flat, result = sums.reshape(-1), out.reshape(-1)
        if self._is_plain:
            kernels.combine_residues(flat, result, self._word, adds)
        else:
            tables = self._weights, self._ratios
            kernels.combine_planes(flat, result, self._word, *tables, self._count, adds)
