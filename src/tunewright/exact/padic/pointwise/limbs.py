"""A chain over residues of any size, as a tape for the limb kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.exact.padic.pointwise import limb_kernel as ops
from tunewright.exact.padic.pointwise.formulas import Chain, Element, apply_chain
from tunewright.exact.padic.storage import LIMB_BITS, Modulus, fresh, limb_count, limbs_of
from tunewright.support.system import thread_count

_WORK_OF_A_TASK = 20_000
"""In limbs that are written. Less does not repay a thread."""


class Number(NamedTuple):
    """Limbs of an instruction's result, or with no `source`, of the constants."""

    source: int | None
    first: int
    length: int

    def part(self, start: int, stop: int | None = None) -> Number:
        stop = self.length if stop is None else min(stop, self.length)
        return Number(self.source, self.first + start, stop - start) if start < stop else _ZERO


_ZERO = Number(None, ops.ZERO_ROW, 1)


class _Instruction(NamedTuple):
    op: int
    length: int
    x: Number
    y: Number
    flag: Number


class Tape(NamedTuple):
    code: NDArray[np.int64]
    constants: NDArray[np.uint32]
    rows: int
    work: int
    gives_count: bool


def run(chain: Chain, arrays: Sequence[NDArray[Any]], shape: tuple[int, ...]) -> tuple[Any, Any]:
    """Takes and gives what `word_kernel.run` does."""
    tape, size, dtype = _assemble(chain), math.prod(shape), chain.modulus.dtype
    parts = [limbs_of(each) for each in arrays]
    if len(parts) > 1:
        parts = [np.concatenate([np.broadcast_to(p, (*shape, p.shape[-1])) for p in parts], -1)]
    values = fresh(() if chain.gives_valuation else shape, dtype)
    counts = fresh(shape if tape.gives_count else (), np.int32)
    tasks = max(1, min(4 * thread_count(), size * tape.work // _WORK_OF_A_TASK, size // ops.LANES))
    rows = np.empty((tasks, tape.rows * ops.LANES), np.uint32)
    inputs = np.ascontiguousarray(parts[0]).reshape(size, parts[0].shape[-1])
    outputs = limbs_of(values.reshape(-1)), counts.reshape(-1)
    ops.run_tape(tape.code, tape.constants, inputs, *outputs, rows)
    return None if chain.gives_valuation else values, counts if tape.gives_count else None


@lru_cache(maxsize=256)
def _assemble(chain: Chain) -> Tape:
    limbs, words, inputs, at = _Limbs(chain.modulus), chain.modulus.dtype.itemsize // 4, [], 0
    for has_precision in chain.inputs:
        known = limbs.load(at + words, 1) if has_precision else None
        inputs.append(Element(limbs.load(at, limbs.length), known))
        at += words + has_precision
    value, count = apply_chain(chain, limbs, inputs)
    for op, result in (ops.STORE, value), (ops.STORE_COUNT, count):
        if result is not None:
            limbs.emit(op, 0, result)
    code, rows = _allocate(limbs.instructions, len(limbs.constants))
    work = sum(each.length for each in limbs.instructions)
    return Tape(code, np.array(limbs.constants, np.uint32), rows, work, count is not None)


def _allocate(instructions: Sequence[_Instruction], rows: int) -> tuple[NDArray[np.int64], int]:
    """Gives rows to the results that are used, and reuses them after the last use."""
    last_uses: dict[int | None, int] = {}
    for position, each in reversed(list(enumerate(instructions))):
        if position in last_uses or not each.length:
            for operand in each.x, each.y, each.flag:
                last_uses.setdefault(operand.source, position)
    homes: dict[int | None, int] = {None: 0}
    free: dict[int, list[int]] = {}
    code: list[int] = []
    for position, (op, length, *operands) in enumerate(instructions):
        if length and position not in last_uses:
            continue
        if free.get(length):
            homes[position] = free[length].pop()
        else:
            homes[position], rows = rows, rows + length
        x, y, flag = (homes[each.source] + each.first for each in operands)
        code += op, homes[position], length, x, operands[0].length, y, operands[1].length, flag
        for source in {each.source for each in operands}:
            if source is not None and last_uses[source] == position:
                free.setdefault(instructions[source].length, []).append(homes[source])
    return np.array(code, np.int64), rows


class _Limbs:
    """Arithmetic that writes instructions. A shorter number counts as padded with zeros."""

    def __init__(self, modulus: Modulus) -> None:
        self._p, self._modulus = modulus.p, modulus.value
        self.length = limb_count(self._modulus)
        self.instructions: list[_Instruction] = []
        self.constants = [0]
        self._constants = {0: _ZERO}

    def emit(
        self, op: int, length: int, x: Number, y: Number = _ZERO, flag: Number = _ZERO
    ) -> Number:
        self.instructions.append(_Instruction(op, length, x, y, flag))
        return Number(len(self.instructions) - 1, 0, length)

    def load(self, word: int, length: int) -> Number:
        return self.emit(ops.LOAD, length, Number(None, word, length))

    def constant(self, number: int) -> Number:
        if number not in self._constants:
            length = limb_count(number)
            self._constants[number] = Number(None, len(self.constants), length)
            self.constants += np.frombuffer(number.to_bytes(4 * length, "little"), "<u4").tolist()
        return self._constants[number]

    def add(self, x: Number, y: Number) -> Number:
        return self._reduced_once(self.emit(ops.ADD, self.length + 1, x, y), self.length)

    def subtract(self, x: Number, y: Number) -> Number:
        difference = self.emit(ops.SUBTRACT, self.length + 1, x, y)
        wrapped = self.emit(ops.ADD, self.length, difference, self.constant(self._modulus))
        return self.emit(ops.SELECT, self.length, wrapped, difference, difference.part(self.length))

    def multiply(self, x: Number, y: Number) -> Number:
        """With Barrett's estimate of the quotient, which is short by at most two."""
        n, modulus = self.length, self._modulus
        product = self._whole_product(x, y)
        reciprocal = self.constant(4 ** (LIMB_BITS * n) // modulus)
        quotient = self._whole_product(product.part(n - 1), reciprocal).part(n + 1)
        multiple = self.emit(ops.MULTIPLY, n + 1, quotient, self.constant(modulus))
        rest = self.emit(ops.SUBTRACT, n + 1, product, multiple)
        return self._reduced_once(self._reduced_once(rest, n + 1), n)

    def add_counts(self, x: Number, y: Number) -> Number:
        return self.emit(ops.ADD, 1, x, y)

    def subtract_counts(self, x: Number, y: Number) -> Number:
        return self.emit(ops.SUBTRACT, 1, x, y)

    def less(self, x: Number, y: Number) -> Number:
        return self.emit(ops.LESS, 1, x, y)

    def where(self, flag: Number, x: Number, y: Number) -> Number:
        return self.emit(ops.SELECT, max(x.length, y.length), x, y, flag)

    def divide(self, x: Number, digits: int) -> tuple[Number, Number]:
        if self._p == 2:
            cut = -(-digits // LIMB_BITS)
            aligned = self._whole_product(x, self.constant(2 ** (-digits % LIMB_BITS)))
            is_whole = self.less(aligned.part(0, cut), self.constant(1))
            return aligned.part(cut, cut + self.length), is_whole
        # Multiplying by the inverse takes the multiples of the power, and only those, to the start.
        power, wrap = self._p**digits, 2 ** (LIMB_BITS * x.length)
        quotient = self.emit(ops.MULTIPLY, x.length, x, self.constant(pow(power, -1, wrap)))
        return quotient, self.less(quotient, self.constant((wrap - 1) // power + 1))

    def _whole_product(self, x: Number, y: Number) -> Number:
        return self.emit(ops.MULTIPLY, x.length + y.length, x, y)

    def _reduced_once(self, x: Number, length: int) -> Number:
        """It is below three times the modulus, so the difference's top limb holds only a sign."""
        less = self.emit(ops.SUBTRACT, self.length + 2, x, self.constant(self._modulus))
        return self.emit(ops.SELECT, length, x, less, less.part(self.length + 1))
