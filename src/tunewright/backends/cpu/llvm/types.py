"""LLVM's first-class types, and typed operands."""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}


class Type(NamedTuple):
    element: str
    lanes: int = 1

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def is_float(self) -> bool:
        return self.element in _FLOAT_BITS

    @property
    def bits(self) -> int:
        """The width of one lane."""
        if self.element == "ptr":
            return 64
        return _FLOAT_BITS.get(self.element) or int(self.element[1:])

    @property
    def mangled(self) -> str:
        """The spelling in the name of an overloaded intrinsic."""
        name = "p0" if self.element == "ptr" else f"{'f' if self.is_float else 'i'}{self.bits}"
        return name if self.lanes == 1 else f"v{self.lanes}{name}"

    def of(self, element: Type) -> Type:
        """As many lanes, of another element type."""
        return Type(element.element, self.lanes)

    def times(self, lanes: int) -> Type:
        return Type(self.element, lanes)

    def as_integer(self) -> Type:
        return Type(f"i{self.bits}", self.lanes)


VOID, PTR = Type("void"), Type("ptr")
I1, I8, I16, I32, I64 = (Type(f"i{bits}") for bits in (1, 8, 16, 32, 64))
F16, F32, F64 = Type("half"), Type("float"), Type("double")


class Reg(NamedTuple):
    """An operand: a register, a constant or a global."""

    text: str
    type: Type

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


NULL = Reg("null", PTR)


def _literal(number: float, element: Type) -> str:
    if element.is_float:
        if element.bits == 32:
            # LLVM spells a float as the double of exactly the same value.
            too_large = abs(number) >= 2.0**128 - 2.0**103
            rounded = math.copysign(math.inf, number) if too_large else number
            number = struct.unpack("f", struct.pack("f", rounded))[0]
        return f"0x{struct.unpack('Q', struct.pack('d', number))[0]:016X}"
    if element.bits == 1:
        return "true" if number else "false"
    half = 1 << (element.bits - 1)
    return str((int(number) + half) % (2 * half) - half)


def constant(number: float, type: Type) -> Reg:
    """The number in every lane. Integers wrap to the lane's width."""
    text = _literal(number, type)
    return Reg(text if type.lanes == 1 else f"splat ({type.element} {text})", type)


def constant_vector(numbers: list[float] | list[int] | range, element: Type) -> Reg:
    if len(numbers) == 1:
        return constant(numbers[0], element.times(1))
    lanes = ", ".join(f"{element.element} {_literal(number, element)}" for number in numbers)
    return Reg(f"<{lanes}>", element.times(len(numbers)))
