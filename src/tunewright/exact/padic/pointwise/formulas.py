"""What each operation makes of residues and of their precision, over any way to do arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from tunewright.exact.padic.storage import Modulus

BY_ZERO, NOT_INTEGRAL, MAYBE_NOT_INTEGRAL = 1, 2, 3
"""A quotient that does not exist has one of these, plus the ring's precision, as its precision."""

Number = Any
Flag = Any


class Arithmetic(Protocol):
    """Numbers are residues, or counts of digits, to which no modulus applies."""

    def constant(self, number: int) -> Number: ...
    def add(self, x: Number, y: Number) -> Number: ...
    def subtract(self, x: Number, y: Number) -> Number: ...
    def multiply(self, x: Number, y: Number) -> Number: ...
    def add_counts(self, x: Number, y: Number) -> Number: ...
    def subtract_counts(self, x: Number, y: Number) -> Number: ...
    def less(self, x: Number, y: Number) -> Flag: ...
    def where(self, flag: Flag, x: Number, y: Number) -> Number: ...
    def divide(self, x: Number, digits: int) -> tuple[Number, Flag]:
        """`x / p**digits`, and whether that is whole. If not, the quotient means nothing."""


class Step(NamedTuple):
    """Its operands are the positions of earlier results, which start with the inputs."""

    op: str
    operands: tuple[int, ...]


class Chain(NamedTuple):
    """It gives its last result, or that result's valuation."""

    modulus: Modulus
    inputs: tuple[bool, ...]
    """For each, whether it comes with a precision."""
    steps: tuple[Step, ...]
    gives_valuation: bool = False


class Element(NamedTuple):
    value: Number
    known: Number | None
    """None stands for the ring's precision. Within a chain, digits above it are arbitrary."""


def apply_chain(
    chain: Chain, arithmetic: Arithmetic, inputs: Sequence[Element]
) -> tuple[Number | None, Number | None]:
    """The residue and the count of digits that come out, where there are such."""
    formulas, results = _Formulas(chain.modulus, arithmetic), list(inputs)
    for op, operands in chain.steps:
        results.append(getattr(formulas, op)(*(results[n] for n in operands)))
    last = results[-1]
    if chain.gives_valuation:
        return None, formulas.valuation(last)
    return formulas.truncated(last), last.known


class _Formulas:
    def __init__(self, modulus: Modulus, arithmetic: Arithmetic) -> None:
        self._p, self._precision = modulus
        self._do = arithmetic
        self._full = arithmetic.constant(self._precision)
        self._strides = [1 << n for n in reversed(range(self._precision.bit_length()))]

    def add(self, a: Element, b: Element) -> Element:
        return Element(self._do.add(a.value, b.value), self._least(a.known, b.known))

    def subtract(self, a: Element, b: Element) -> Element:
        return Element(self._do.subtract(a.value, b.value), self._least(a.known, b.known))

    def multiply(self, a: Element, b: Element) -> Element:
        """The error of one factor is multiplied by the other, and so gains its valuation."""
        known = None
        for inexact, other in (a, b), (b, a):
            if inexact.known is not None:
                gained = self._do.add_counts(inexact.known, self.valuation(other))
                known = self._least(gained, self._full if known is None else known)
        return Element(self._do.multiply(a.value, b.value), known)

    def divide(self, a: Element, b: Element) -> Element:
        """Errors da and db move a / b by da / b and by a * db / b**2."""
        do, known_a, known_b = self._do, self._known(a), self._known(b)
        factors, unit = self._split(b.value)
        of_a, of_b = self.valuation(a), self._least(factors, known_b)
        value = do.multiply(self._shifted_down(a.value, of_b), self._inverse(unit))
        from_b = do.add_counts(do.subtract_counts(known_b, of_b), do.subtract_counts(of_a, of_b))
        known = self._least(do.subtract_counts(known_a, of_b), from_b)
        by_zero, not_integral, maybe = (
            do.constant(self._precision + fault)
            for fault in (BY_ZERO, NOT_INTEGRAL, MAYBE_NOT_INTEGRAL)
        )
        fault = do.where(do.less(of_a, known_a), not_integral, maybe)
        known = do.where(do.less(of_a, of_b), fault, known)
        return Element(value, do.where(do.less(of_b, known_b), known, by_zero))

    def valuation(self, a: Element) -> Number:
        return self._least(self._split(a.value)[0], self._known(a))

    def truncated(self, a: Element) -> Number:
        """The residue, with zeros for the digits that are not known."""
        if a.known is None:
            return a.value
        do, value = self._do, a.value
        lost = left = do.subtract_counts(self._full, a.known)
        for stride in self._strides:
            is_less, left = self._take(left, stride)
            power = do.constant(self._p**stride % self._p**self._precision)
            value = do.where(is_less, value, do.multiply(value, power))
        return self._shifted_down(value, lost)

    def _known(self, a: Element) -> Number:
        return self._full if a.known is None else a.known

    def _least(self, x: Number | None, y: Number | None) -> Number | None:
        if x is None or y is None:
            return y if x is None else x
        return self._do.where(self._do.less(x, y), x, y)

    def _split(self, value: Number) -> tuple[Number, Number]:
        """How often p divides it, and what is left. For zero, at least the precision."""
        do, count = self._do, self._do.constant(0)
        for stride in self._strides:
            quotient, is_whole = do.divide(value, stride)
            value = do.where(is_whole, quotient, value)
            count = do.where(is_whole, do.add_counts(count, do.constant(stride)), count)
        return count, value

    def _shifted_down(self, value: Number, count: Number) -> Number:
        for stride in self._strides:
            is_less, count = self._take(count, stride)
            value = self._do.where(is_less, value, self._do.divide(value, stride)[0])
        return value

    def _take(self, count: Number, stride: int) -> tuple[Flag, Number]:
        """Whether the count is less than the stride, and what is left if it is not."""
        do, step = self._do, self._do.constant(stride)
        is_less = do.less(count, step)
        return is_less, do.where(is_less, count, do.subtract_counts(count, step))

    def _inverse(self, unit: Number) -> Number:
        """Fermat's power is right in one digit, and each of Newton's steps doubles that."""
        do, inverse = self._do, unit
        for bit in f"{self._p - 2:b}"[1:]:
            inverse = do.multiply(inverse, inverse)
            if bit == "1":
                inverse = do.multiply(inverse, unit)
        for _ in range((self._precision - 1).bit_length()):
            inverse = do.multiply(inverse, do.subtract(do.constant(2), do.multiply(unit, inverse)))
        return inverse
