"""A device's register with Python's operators, so that a lowering reads like its formula."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, Self, TypeVar


class Format(NamedTuple):
    """An IEEE 754 binary format."""

    width: int
    fraction: int
    """The stored bits of the significand."""
    bias: int

    @property
    def sign_bit(self) -> int:
        return 1 << (self.width - 1)

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds a modest number to a whole one, which lands in the sum's low bits."""
        return 1.5 * 2.0**self.fraction

    def encode(self, number: float) -> int:
        return int.from_bytes(struct.pack("<f" if self.width == 32 else "<d", number), "little")


FORMATS = {32: Format(32, 23, 127), 64: Format(64, 52, 1023)}


class Variable(Protocol):
    def get(self) -> Lanes: ...

    def set(self, value: Lanes) -> None: ...


class Lanes(ABC):
    """Floats, integers or bools that a device works on together. Each operation emits its code.

    Floats are correctly rounded and never regrouped. Integers wrap, and compare and shift right
    as `signed` says. No value may trap, so lanes whose result is not chosen may hold anything.
    """

    __slots__ = ()

    signed: bool

    # What a back end supplies

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    @abstractmethod
    def known(self) -> float | None:
        """The number in every lane, if this is a constant."""

    @property
    @abstractmethod
    def has_fma(self) -> bool:
        """Whether `multiply_add` is sure to round only once."""

    @property
    @abstractmethod
    def keeps_subnormals(self) -> bool:
        """Whether arithmetic is sure not to take or give zero for a subnormal."""

    @abstractmethod
    def like(self, value: Value) -> Self:
        """A number as a constant of this type. Lanes pass through."""

    @abstractmethod
    def as_unsigned(self) -> Self: ...

    @abstractmethod
    def as_bits(self) -> Self:
        """The same bits as a signed integer."""

    @abstractmethod
    def as_float(self) -> Self: ...

    @abstractmethod
    def to_float(self, width: int) -> Self:
        """The nearest float to a float or an integer."""

    @abstractmethod
    def binary(self, operator: str, other: Value) -> Self:
        """One of + - * / & | ^ << >>. A shift past the width gives an arbitrary value."""

    @abstractmethod
    def relation(self, operator: str, other: Value) -> Self:
        """One of == != < <= > >=."""

    @abstractmethod
    def function(self, name: str, *others: Value) -> Self:
        """NumPy's sqrt, floor, ceil, trunc, rint, copysign, maximum or minimum."""

    @abstractmethod
    def multiply_add(self, factor: Value, term: Value, *, loose: bool = False) -> Self:
        """If `loose`, it does no harm to regroup the sum with whatever uses it."""

    @abstractmethod
    def __neg__(self) -> Self: ...

    @abstractmethod
    def __abs__(self) -> Self: ...

    @abstractmethod
    def is_nan(self, other: Value = 0) -> Self:
        """Whether either is NaN."""

    @abstractmethod
    def nan_where(self, mask: Callable[[], Lanes]) -> Self: ...

    @abstractmethod
    def select(self, mask: Lanes, chosen: Value, otherwise: Value) -> Self:
        """The result has this one's type."""

    @abstractmethod
    def variable(self) -> Variable:
        """A place that starts with this value."""

    @abstractmethod
    def rarely(self) -> AbstractContextManager[None]:
        """Code off the hot path, run when any lane of this mask is set."""

    @abstractmethod
    def repeat(self) -> AbstractContextManager[Callable[[Lanes], None]]:
        """A loop. It gives a function that leaves the loop unless any lane of a mask is set."""

    @abstractmethod
    def call(self, name: str, body: Lowering, other: Lanes) -> Self:
        """body(self, other), from a cold routine that the module holds once for each type."""

    @abstractmethod
    def reduce_huge_angle(self, *, halved: bool, shifted: bool) -> tuple[Lanes, Lanes]:
        """r and n's low bit, where x = n * step + r. Lanes where |x| < 1 get arbitrary values.

        The step is pi, or pi / 2 if `halved`. `shifted` first adds half a step to x.
        """

    @abstractmethod
    def in_float64(
        self, body: Callable[[Lanes], tuple[Lanes, Lanes]]
    ) -> tuple[Lanes, Lanes] | None:
        """A float and an integer computed at twice this width, or None if that would be slow."""

    def scaled(self, exponent: Lanes, kept: Callable[[], Lanes]) -> Lanes | None:
        """self * 2**exponent where `kept` and zero elsewhere, if one instruction does that."""
        return None

    # What follows from those

    @property
    def format(self) -> Format:
        return FORMATS[self.width]

    def __add__(self, other: Value) -> Self:
        return self.binary("+", other)

    def __sub__(self, other: Value) -> Self:
        return self.binary("-", other)

    def __rsub__(self, other: float) -> Self:
        return self.like(other) - self

    def __mul__(self, other: Value) -> Self:
        return self.binary("*", other)

    def __truediv__(self, other: Value) -> Self:
        return self.binary("/", other)

    def __rtruediv__(self, other: float) -> Self:
        return self.like(other) / self

    def __and__(self, other: Value) -> Self:
        return self.binary("&", other)

    def __or__(self, other: Value) -> Self:
        return self.binary("|", other)

    def __xor__(self, other: Value) -> Self:
        return self.binary("^", other)

    def __invert__(self) -> Self:
        return self.binary("^", -1)

    def __lshift__(self, count: Value) -> Self:
        return self.binary("<<", count)

    def __rshift__(self, count: Value) -> Self:
        return self.binary(">>", count)

    def equals(self, other: Value) -> Self:
        return self.relation("==", other)

    def differs(self, other: Value) -> Self:
        return self.relation("!=", other)

    def __lt__(self, other: Value) -> Self:
        return self.relation("<", other)

    def __le__(self, other: Value) -> Self:
        return self.relation("<=", other)

    def __gt__(self, other: Value) -> Self:
        return self.relation(">", other)

    def __ge__(self, other: Value) -> Self:
        return self.relation(">=", other)

    def has_sign_bit(self) -> Self:
        return self.as_bits() < 0


L = TypeVar("L", bound=Lanes)
Value = Lanes | float
Lowering = Callable[..., Lanes]
Coefficients = Mapping[int, Sequence[float]]
"""A series of numbers for each float width."""


def where(mask: Lanes, chosen: L | float, otherwise: L | float) -> L:
    """At least one of the two choices must be `Lanes`, to give the type."""
    model = next(choice for choice in (chosen, otherwise) if not isinstance(choice, (int, float)))
    return model.select(mask, chosen, otherwise)


def at_most(x: L, limit: L | float) -> L:
    """It gives x if either is NaN."""
    return where(x.like(limit) < x, limit, x)


def at_least(x: L, limit: L | float) -> L:
    """It gives x if either is NaN."""
    return where(x.like(limit) > x, limit, x)


def clamp(x: Lanes, low: float, high: float) -> Lanes:
    return at_most(at_least(x, low), high)


def fma(a: Lanes, b: Value, c: Value) -> Lanes:
    """a * b + c, which is sure to be fused only where `has_fma` says so."""
    return a.multiply_add(b, c)


def polynomial(x: Lanes, coefficients: Coefficients) -> Lanes:
    """The constant term is listed first."""
    terms = coefficients[x.width]
    if len(terms) < 10:
        return _horner(x, terms)
    # A long chain leaves the processor waiting, so even and odd terms get one each. Those two can
    # cancel, which is why the largest terms stay out of them.
    square = x * x
    tail = fma(_horner(square, terms[3::2]), x, _horner(square, terms[2::2]))
    return _horner(x, [*terms[:2], tail])


def _horner(x: Lanes, terms: Sequence[Value]) -> Lanes:
    total = x.like(terms[-1])
    for term in reversed(terms[:-1]):
        total = total.multiply_add(x, term, loose=True)
    return total


class Slots:
    """Values that cross a branch."""

    def __init__(self, *initial: Lanes) -> None:
        self._variables = [value.variable() for value in initial]

    def get(self) -> list[Lanes]:
        return [variable.get() for variable in self._variables]

    def set(self, *values: Lanes) -> None:
        for variable, value in zip(self._variables, values, strict=True):
            variable.set(value)


def iterate(
    state: Sequence[Lanes],
    unfinished: Callable[..., Lanes],
    step: Callable[..., Sequence[Lanes]],
) -> list[Lanes]:
    """Repeat the step while any lane is unfinished. It must leave finished lanes' results alone."""
    slots = Slots(*state)
    with state[0].repeat() as leave_unless:
        current = slots.get()
        leave_unless(unfinished(*current))
        slots.set(*step(*current))
    return slots.get()
