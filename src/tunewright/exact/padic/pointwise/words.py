"""Arithmetic on residues of up to 63 bits, in kernel IR.

Products are built from those of 32-bit halves, which are the widest that vector units have.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tunewright.exact.padic.storage import LIMB_BITS, LIMB_MASK, Modulus
from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import UINT64, DType
from tunewright.ir.nodes import Value

UINT32 = np.dtype(np.uint32)


def _operator(op: str) -> Callable[[Word, Word | int], Word]:
    def apply(self: Word, other: Word | int) -> Word:
        operand = other.value if isinstance(other, Word) else other
        return Word(self.builder, self.builder.pointwise(op, self.value, operand))

    return apply


class Word:
    """An unsigned value with Python's operators, which wrap."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value

    def cast(self, dtype: DType) -> Word:
        return Word(self.builder, self.builder.cast(self.value, dtype))

    __add__, __sub__, __mul__ = _operator("add"), _operator("subtract"), _operator("multiply")
    __lshift__, __rshift__ = _operator("left_shift"), _operator("right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __mod__, least = _operator("remainder"), _operator("minimum")


class Words:
    """It works in the narrowest type that holds the sum of two residues."""

    def __init__(self, modulus: Modulus, builder: Builder) -> None:
        self._p, self._modulus, self._builder = modulus.p, modulus.value, builder
        self.dtype = UINT32 if self._modulus <= 2**31 else UINT64

    def constant(self, number: int) -> Word:
        return Word(self._builder, self._builder.constant(number, self.dtype))

    def add(self, x: Word, y: Word) -> Word:
        return _reduced_once(x + y, self._modulus)

    def subtract(self, x: Word, y: Word) -> Word:
        return (x - y).least(x - y + self._modulus)

    def multiply(self, x: Word, y: Word) -> Word:
        if self._p == 2:
            return x * y & self._modulus - 1
        if self._modulus < 2**16:
            return x * y % self._modulus
        return self._barrett(x, y) if self.dtype == UINT32 else self._by_reciprocal(x, y)

    def add_counts(self, x: Word, y: Word) -> Word:
        return x + y

    def subtract_counts(self, x: Word, y: Word) -> Word:
        return x - y

    def less(self, x: Word, y: Word) -> Word:
        return x < y

    def where(self, flag: Word, x: Word, y: Word) -> Word:
        return Word(self._builder, self._builder.pointwise("where", flag.value, x.value, y.value))

    def divide(self, x: Word, digits: int) -> tuple[Word, Word]:
        power, wrap = self._p**digits, 256**self.dtype.itemsize
        if self._p == 2:
            return x >> digits, x & power - 1 <= 0
        # Multiplying by the inverse takes the multiples of the power, and only those, to the start.
        quotient = x * pow(power, -1, wrap)
        return quotient, quotient <= (wrap - 1) // power

    def _barrett(self, x: Word, y: Word) -> Word:
        """The estimate of the quotient is short by at most two."""
        modulus, bits = self._modulus, self._modulus.bit_length()
        product = x.cast(UINT64) * y.cast(UINT64)
        quotient = (product >> bits - 1 & LIMB_MASK) * (4**bits // modulus) >> bits + 1
        rest = _reduced_once(product - (quotient & LIMB_MASK) * modulus, modulus)
        return _reduced_once(rest.cast(UINT32), modulus)

    def _by_reciprocal(self, x: Word, y: Word) -> Word:
        """Möller and Granlund's division of two words by one whose top bit is set."""
        shift = 64 - self._modulus.bit_length()
        divisor = self._modulus << shift
        high, low = _full_product(x << shift, y)
        quotient, fraction = _full_product(high, self.constant((2**128 - 1) // divisor - 2**64))
        fraction += low
        quotient += high + (fraction < low).cast(UINT64) + 1
        rest = low - quotient * divisor
        return _reduced_once(self.where(fraction < rest, rest + divisor, rest), divisor) >> shift


def _reduced_once(x: Word, modulus: int) -> Word:
    return x.least(x - modulus)


def _full_product(x: Word, y: Word) -> tuple[Word, Word]:
    x_low, x_high, y_low, y_high = x & LIMB_MASK, x >> LIMB_BITS, y & LIMB_MASK, y >> LIMB_BITS
    lowest = x_low * y_low
    first = x_high * y_low + (lowest >> LIMB_BITS)
    second = x_low * y_high + (first & LIMB_MASK)
    high = x_high * y_high + (first >> LIMB_BITS) + (second >> LIMB_BITS)
    return high, second << LIMB_BITS | lowest & LIMB_MASK
