"""One kernel for all chains over limbs. It takes a few elements at a time through a tape.

Each limb of an intermediate is a row of a workspace that stays in cache, with an element in each
lane. Loops over limbs stay loops, so neither a new chain nor a new precision compiles anything.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tunewright.exact.padic.routines import Routine
from tunewright.exact.padic.storage import LIMB_BITS
from tunewright.language.intrinsics import tiles, zeros

LANES = 32
ZERO_ROW = 0

LOAD, STORE, STORE_COUNT, ADD, SUBTRACT, MULTIPLY, SELECT, LESS = range(8)
FIELDS = 8
"""The op; the first row and the length of the result and of two operands; the row of a flag."""


def _row(rows: Any, row: Any) -> Any:
    return rows[np.arange(LANES) + row * LANES]


def _put(rows: Any, row: Any, limb: Any) -> None:
    rows[np.arange(LANES) + row * LANES] = limb


def _limb(rows: Any, first: Any, length: Any, n: Any) -> Any:
    return _row(rows, first + n if n < length else ZERO_ROW)


def _multiply(rows: Any, to: Any, size: Any, x: Any, nx: Any, y: Any, ny: Any) -> None:
    """Column by column. The sum of the products wraps, and that of their upper halves does not."""
    carry = zeros(LANES, np.uint64)
    for column in range(size):
        total, upper = carry, carry >> LIMB_BITS
        for n in range(max(0, column - ny + 1), min(nx, column + 1)):
            left, right = _row(rows, x + n), _row(rows, y + column - n)
            product = left.astype(np.uint64) * right.astype(np.uint64)
            total, upper = total + product, upper + (product >> LIMB_BITS)
        _put(rows, to + column, total.astype(np.uint32))
        carry = upper + ((total - (upper << LIMB_BITS)) >> LIMB_BITS)


def _add(rows: Any, to: Any, size: Any, x: Any, nx: Any, y: Any, ny: Any) -> None:
    carry = zeros(LANES, np.uint32)
    for n in range(size):
        left = _limb(rows, x, nx, n)
        plain = left + _limb(rows, y, ny, n)
        total = plain + carry
        carry = ((plain < left) | (total < plain)).astype(np.uint32)
        _put(rows, to + n, total)


def _subtract(rows: Any, to: Any, size: Any, x: Any, nx: Any, y: Any, ny: Any) -> None:
    borrow = zeros(LANES, np.uint32)
    for n in range(size):
        left, right = _limb(rows, x, nx, n), _limb(rows, y, ny, n)
        total = left - right - borrow
        borrow = np.where(left == right, borrow, (left < right).astype(np.uint32))
        _put(rows, to + n, total)


def _less(rows: Any, to: Any, x: Any, nx: Any, y: Any, ny: Any) -> None:
    is_less = zeros(LANES, np.uint32)
    for n in range(max(nx, ny)):
        left, right = _limb(rows, x, nx, n), _limb(rows, y, ny, n)
        is_less = np.where(left == right, is_less, (left < right).astype(np.uint32))
    _put(rows, to, is_less)


@Routine
def run_tape(tape: Any, constants: Any, inputs: Any, values: Any, counts: Any, work: Any) -> None:
    """Each task has a part of the elements, and a row of `work` as its workspace."""
    size, tasks = inputs.shape[0], work.shape[0]
    for own in tiles(tasks, size=1):
        task = own.begin
        rows = work[task]
        for row in range(constants.size):
            _put(rows, row, constants[row])
        share = (size + tasks * LANES - 1) // (tasks * LANES) * LANES
        for start in range(task * share, min(size, (task + 1) * share), LANES):
            here = min(LANES, size - start)
            for at in range(0, tape.size, FIELDS):
                op, to, length = tape[at], tape[at + 1], tape[at + 2]
                x, nx, y, ny = tape[at + 3], tape[at + 4], tape[at + 5], tape[at + 6]
                if op == MULTIPLY:
                    _multiply(rows, to, length, x, nx, y, ny)
                elif op == SELECT:
                    for n in range(length):
                        left, right = _limb(rows, x, nx, n), _limb(rows, y, ny, n)
                        _put(rows, to + n, np.where(_row(rows, tape[at + 7]) != 0, left, right))
                elif op == LESS:
                    _less(rows, to, x, nx, y, ny)
                elif op == SUBTRACT:
                    _subtract(rows, to, length, x, nx, y, ny)
                elif op == ADD:
                    _add(rows, to, length, x, nx, y, ny)
                elif op == LOAD:
                    for n in range(length):
                        for lane in range(here):
                            rows[(to + n) * LANES + lane] = inputs[start + lane, x + n]
                elif op == STORE:
                    for n in range(values.shape[1]):
                        first = (x + n if n < nx else ZERO_ROW) * LANES
                        for lane in range(here):
                            values[start + lane, n] = rows[first + lane]
                else:
                    for lane in range(here):
                        counts[start + lane] = rows[x * LANES + lane]
