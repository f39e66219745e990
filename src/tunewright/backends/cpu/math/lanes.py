"""A register with Python's operators, so that a lowering reads like the formula it computes."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import F32, F64, Reg, Type, constant
from tunewright.backends.cpu.targets import Target

_LITERAL = re.compile(r"(?:splat \(\w+ )?(?:0x(?P<float>[0-9A-F]{16})|(?P<integer>-?\d+))\)?")
_FLOAT_PREDICATES = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}


@dataclass(frozen=True)
class Format:
    """An IEEE 754 binary format."""

    element: Type
    fraction: int
    """The stored bits of the significand."""
    bias: int

    @property
    def sign_bit(self) -> int:
        return 1 << (self.element.bits - 1)

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds a modest number to a whole one, which lands in the sum's low bits."""
        return 1.5 * 2.0**self.fraction

    def encode(self, number: float) -> int:
        return int.from_bytes(struct.pack("<f" if self.element == F32 else "<d", number), "little")


FORMATS = {32: Format(F32, 23, 127), 64: Format(F64, 52, 1023)}


class Lanes:
    """A scalar or a vector. Integers compare and shift right as `signed` says."""

    __slots__ = ("fn", "reg", "signed", "target")

    def __init__(self, fn: Function, target: Target, reg: Reg, signed: bool = True) -> None:
        self.fn = fn
        self.target = target
        self.reg = reg
        self.signed = signed

    @property
    def type(self) -> Type:
        return self.reg.type

    @property
    def width(self) -> int:
        return self.reg.type.bits

    @property
    def format(self) -> Format:
        return FORMATS[self.width]

    @property
    def known(self) -> float | None:
        """The number in every lane, if this is a constant."""
        match = _LITERAL.fullmatch(self.reg.text)
        if match is None:
            return None
        if match["float"]:
            return float(struct.unpack(">d", bytes.fromhex(match["float"]))[0])
        return int(match["integer"]) if self.signed else int(match["integer"]) % (1 << self.width)

    def holding(self, reg: Reg) -> Lanes:
        return Lanes(self.fn, self.target, reg, self.signed)

    def like(self, value: Value) -> Lanes:
        return value if isinstance(value, Lanes) else self.holding(constant(value, self.type))

    # Other views of the same lanes

    def as_unsigned(self) -> Lanes:
        return Lanes(self.fn, self.target, self.reg, signed=False)

    def as_bits(self) -> Lanes:
        return Lanes(self.fn, self.target, self.fn.bitcast(self.reg, self.type.as_integer()))

    def as_float(self) -> Lanes:
        return self.holding(self.fn.bitcast(self.reg, self.type.of(self.format.element)))

    def cast(self, opcode: str, element: Type) -> Lanes:
        return self.holding(self.fn.cast(opcode, self.reg, element))

    # Arithmetic

    def binary(self, opcode: str, other: Value) -> Lanes:
        return self.holding(self.fn.binary(opcode, self.reg, self.like(other).reg))

    def intrinsic(self, name: str, *others: Value) -> Lanes:
        return self.holding(self.fn.intrinsic(name, self.reg, *(self.like(x).reg for x in others)))

    def __add__(self, other: Value) -> Lanes:
        return self.holding(self.fn.add(self.reg, self.like(other).reg))

    def __sub__(self, other: Value) -> Lanes:
        return self.holding(self.fn.sub(self.reg, self.like(other).reg))

    def __rsub__(self, other: float) -> Lanes:
        return self.like(other) - self

    def __mul__(self, other: Value) -> Lanes:
        return self.holding(self.fn.mul(self.reg, self.like(other).reg))

    def __truediv__(self, other: Value) -> Lanes:
        return self.binary("fdiv", other)

    def __rtruediv__(self, other: float) -> Lanes:
        return self.like(other) / self

    def __neg__(self) -> Lanes:
        return self.holding(self.fn.negate(self.reg))

    def __abs__(self) -> Lanes:
        if self.type.is_float:
            return self.intrinsic("fabs")
        return where(self < 0, -self, self) if self.signed else self

    def __and__(self, other: Value) -> Lanes:
        return self.binary("and", other)

    def __or__(self, other: Value) -> Lanes:
        return self.binary("or", other)

    def __xor__(self, other: Value) -> Lanes:
        return self.binary("xor", other)

    def __invert__(self) -> Lanes:
        return self.binary("xor", -1)

    def __lshift__(self, count: Value) -> Lanes:
        return self.binary("shl", count)

    def __rshift__(self, count: Value) -> Lanes:
        return self.binary("ashr" if self.signed else "lshr", count)

    # Comparisons

    def compare(self, predicate: str, other: Value) -> Lanes:
        return self.holding(self.fn.compare(predicate, self.reg, self.like(other).reg))

    def _relation(self, name: str, other: Value) -> Lanes:
        if self.type.is_float:
            return self.compare(_FLOAT_PREDICATES[name], other)
        if name in ("eq", "ne"):
            return self.compare(name, other)
        return self.compare(("s" if self.signed else "u") + name, other)

    def equals(self, other: Value) -> Lanes:
        return self._relation("eq", other)

    def differs(self, other: Value) -> Lanes:
        return self._relation("ne", other)

    def __lt__(self, other: Value) -> Lanes:
        return self._relation("lt", other)

    def __le__(self, other: Value) -> Lanes:
        return self._relation("le", other)

    def __gt__(self, other: Value) -> Lanes:
        return self._relation("gt", other)

    def __ge__(self, other: Value) -> Lanes:
        return self._relation("ge", other)

    def is_nan(self) -> Lanes:
        return self.compare("uno", 0)

    def has_sign_bit(self) -> Lanes:
        return self.as_bits() < 0


Value = Lanes | float
Lowering = Callable[..., Lanes]
Coefficients = Mapping[int, Sequence[float]]
"""A series of numbers for each float width."""


def where(mask: Lanes, chosen: Value, otherwise: Value) -> Lanes:
    """At least one of the two choices must be `Lanes`, to give the type."""
    model = next(choice for choice in (chosen, otherwise) if isinstance(choice, Lanes))
    return model.holding(
        mask.fn.select(mask.reg, model.like(chosen).reg, model.like(otherwise).reg)
    )


def at_most(x: Lanes, limit: Value) -> Lanes:
    """One instruction. It gives x if either is NaN."""
    return where(x.like(limit) < x, limit, x)


def at_least(x: Lanes, limit: Value) -> Lanes:
    """One instruction. It gives x if either is NaN."""
    return where(x.like(limit) > x, limit, x)


def clamp(x: Lanes, low: float, high: float) -> Lanes:
    return at_most(at_least(x, low), high)


def fma(a: Lanes, b: Value, c: Value) -> Lanes:
    """a * b + c. The target decides on fusing, never LLVM, so every lane count rounds alike."""
    return a.intrinsic("fma", b, c) if a.target.has_fma else a * b + c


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
        total = fma(total, x, term)
    return total


class Slots:
    """Values that cross a branch."""

    def __init__(self, *initial: Lanes) -> None:
        self._slots = [(value, value.fn.variable(value.reg)) for value in initial]

    def get(self) -> list[Lanes]:
        return [model.holding(slot.get()) for model, slot in self._slots]

    def set(self, *values: Lanes) -> None:
        for (_, slot), value in zip(self._slots, values, strict=True):
            slot.set(value.reg)


@contextmanager
def rarely(mask: Lanes) -> Iterator[None]:
    """Code off the hot path, run when any lane of the mask is set."""
    with mask.fn.when(mask.fn.any(mask.reg), rare=True):
        yield


def iterate(
    state: Sequence[Lanes],
    unfinished: Callable[..., Lanes],
    step: Callable[..., Sequence[Lanes]],
) -> list[Lanes]:
    """Repeat the step while any lane is unfinished. It must leave finished lanes' results alone."""
    fn = state[0].fn
    slots = Slots(*state)
    with fn.repeat() as done:
        current = slots.get()
        fn.leave_unless(fn.any(unfinished(*current).reg), done)
        slots.set(*step(*current))
    return slots.get()
