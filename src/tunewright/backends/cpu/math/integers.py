"""Integer division, high products and bit counts. No operand can make them trap."""

from __future__ import annotations

from tunewright.backends.cpu.llvm.types import F32, F64, Type
from tunewright.backends.cpu.math.lanes import Vector
from tunewright.backends.math import integers
from tunewright.backends.math.lanes import Lowering, where


def _quotient(a: Vector, b: Vector, *, floor: bool) -> Vector:
    """a / b rounded down or toward zero. Lanes where b is zero get an arbitrary value."""
    divisor = b.known
    if divisor is not None and divisor > 0:
        if not a.signed or not floor:
            return a.instruction("sdiv" if a.signed else "udiv", b)
        if int(divisor).bit_count() == 1:
            return a >> (int(divisor).bit_length() - 1)
        negative = a >> (a.width - 1)
        return (a ^ negative).instruction("udiv", b) ^ negative
    if a.width <= 32 and a.type.lanes > 1:
        return _quotient_through_floats(a, b, floor=floor)
    if not a.signed:
        return a.instruction("udiv", b.intrinsic("umax", 1))
    negates = b.equals(-1)
    safe = where(negates | b.equals(0), 1, b)
    quotient = a.instruction("sdiv", safe)
    if floor:
        rest = a - quotient * safe
        quotient = where(rest.differs(0) & ((rest ^ safe) < 0), quotient - 1, quotient)
    return where(negates, -a, quotient)


def _quotient_through_floats(a: Vector, b: Vector, *, floor: bool) -> Vector:
    """The floats are wide enough that rounding never carries a quotient onto a whole number."""
    opcode, element = "sitofp" if a.signed else "uitofp", F64 if a.width == 32 else F32
    ratio = a.cast(opcode, element) / b.cast(opcode, element)
    whole = ratio.intrinsic("floor" if floor else "trunc")
    return a.holding((whole + whole.format.rounder).as_bits().cast("trunc", a.type).reg)


def _floor_divide(a: Vector, b: Vector) -> Vector:
    return where(b.equals(0), 0, _quotient(a, b, floor=True))


def _remainder(a: Vector, b: Vector, *, floor: bool) -> Vector:
    return where(b.equals(0), 0, a - _quotient(a, b, floor=floor) * b)


def _multiply_high(a: Vector, b: Vector) -> Vector:
    wide = Type(f"i{2 * a.width}")
    return (a.cast("zext", wide) * b.cast("zext", wide) >> a.width).cast("trunc", a.type)


LOWERINGS: dict[str, Lowering] = {
    **integers.LOWERINGS,
    "floor_divide": _floor_divide,
    "remainder": lambda a, b: _remainder(a, b, floor=True),
    "fmod": lambda a, b: _remainder(a, b, floor=False),
    "gcd": lambda a, b: integers.gcd(a, b, LOWERINGS["fmod"]),
    "multiply_high": _multiply_high,
    "bitwise_count": lambda x: abs(x).intrinsic("ctpop"),
}
