"""Integer division, powers, shifts and bit counts. No operand can make them trap."""

from __future__ import annotations

from tunewright.backends.cpu.llvm.types import F32, F64, Type
from tunewright.backends.cpu.math.lanes import Lanes, Lowering, iterate, where


def _quotient(a: Lanes, b: Lanes, *, floor: bool) -> Lanes:
    """a / b rounded down or toward zero. Lanes where b is zero get an arbitrary value."""
    divisor = b.known
    if divisor is not None and divisor > 0:
        if not a.signed or not floor:
            return a.binary("sdiv" if a.signed else "udiv", b)
        if int(divisor).bit_count() == 1:
            return a >> (int(divisor).bit_length() - 1)
        negative = a >> (a.width - 1)
        return (a ^ negative).binary("udiv", b) ^ negative
    if a.width <= 32 and a.type.lanes > 1:
        return _quotient_through_floats(a, b, floor=floor)
    if not a.signed:
        return a.binary("udiv", b.intrinsic("umax", 1))
    negates = b.equals(-1)
    safe = where(negates | b.equals(0), 1, b)
    quotient = a.binary("sdiv", safe)
    if floor:
        rest = a - quotient * safe
        quotient = where(rest.differs(0) & ((rest ^ safe) < 0), quotient - 1, quotient)
    return where(negates, -a, quotient)


def _quotient_through_floats(a: Lanes, b: Lanes, *, floor: bool) -> Lanes:
    """The floats are wide enough that rounding never carries a quotient onto a whole number."""
    opcode, element = "sitofp" if a.signed else "uitofp", F64 if a.width == 32 else F32
    ratio = a.cast(opcode, element) / b.cast(opcode, element)
    whole = ratio.intrinsic("floor" if floor else "trunc")
    return a.holding((whole + whole.format.rounder).as_bits().cast("trunc", a.type).reg)


def _floor_divide(a: Lanes, b: Lanes) -> Lanes:
    return where(b.equals(0), 0, _quotient(a, b, floor=True))


def _remainder(a: Lanes, b: Lanes, *, floor: bool) -> Lanes:
    return where(b.equals(0), 0, a - _quotient(a, b, floor=floor) * b)


def _gcd(a: Lanes, b: Lanes) -> Lanes:
    def step(a: Lanes, b: Lanes) -> list[Lanes]:
        return [where(b.equals(0), a, b), _remainder(a, b, floor=False)]

    return iterate([abs(a).as_unsigned(), abs(b).as_unsigned()], lambda _, b: b.differs(0), step)[0]


def whole_power(base: Lanes, exponent: int) -> Lanes:
    """Repeated squaring, unrolled."""
    result = base if exponent else base.like(1)
    for digit in f"{exponent:b}"[1:]:
        result = result * result * base if digit == "1" else result * result
    return result


def _power(base: Lanes, exponent: Lanes) -> Lanes:
    """NumPy refuses a negative exponent; here it counts as its unsigned bits."""
    exponent = exponent.as_unsigned()
    if exponent.known is not None:
        return whole_power(base, int(exponent.known))

    def step(result: Lanes, square: Lanes, rest: Lanes) -> list[Lanes]:
        return [where((rest & 1).equals(0), result, result * square), square * square, rest >> 1]

    return iterate([base.like(1), base, exponent], lambda _, __, rest: rest.differs(0), step)[0]


def _multiply_high(a: Lanes, b: Lanes) -> Lanes:
    wide = Type(f"i{2 * a.width}")
    return (a.cast("zext", wide) * b.cast("zext", wide) >> a.width).cast("trunc", a.type)


def _left_shift(x: Lanes, count: Lanes) -> Lanes:
    return where(count.as_unsigned() < x.width, x << count, 0)


def _right_shift(x: Lanes, count: Lanes) -> Lanes:
    if x.signed:
        return x >> count.intrinsic("umin", x.width - 1)
    return where(count < x.width, x >> count, 0)


LOWERINGS: dict[str, Lowering] = {
    "floor_divide": _floor_divide,
    "remainder": lambda a, b: _remainder(a, b, floor=True),
    "fmod": lambda a, b: _remainder(a, b, floor=False),
    "gcd": _gcd,
    "power": _power,
    "multiply_high": _multiply_high,
    "left_shift": _left_shift,
    "right_shift": _right_shift,
    "bitwise_count": lambda x: abs(x).intrinsic("ctpop"),
}
