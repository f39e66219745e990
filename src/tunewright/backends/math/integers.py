"""The integer ops that need no division instruction of their own."""

from __future__ import annotations

from tunewright.backends.math.lanes import Lanes, Lowering, iterate, where


def gcd(a: Lanes, b: Lanes, remainder: Lowering) -> Lanes:
    """`remainder` takes unsigned operands, and gives 0 for a zero divisor."""

    def step(a: Lanes, b: Lanes) -> list[Lanes]:
        return [where(b.equals(0), a, b), remainder(a, b)]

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


def _left_shift(x: Lanes, count: Lanes) -> Lanes:
    return where(count.as_unsigned() < x.width, x << count, 0)


def _right_shift(x: Lanes, count: Lanes) -> Lanes:
    if x.signed:
        return x >> count.as_unsigned().function("minimum", x.width - 1)
    return where(count < x.width, x >> count, 0)


LOWERINGS: dict[str, Lowering] = {
    "power": _power,
    "left_shift": _left_shift,
    "right_shift": _right_shift,
}
