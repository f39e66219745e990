"""Payne and Hanek's exact reduction of huge angles: one scalar routine a module, seldom called."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tunewright.backends.cpu.llvm.types import F64, I64, PTR, VOID, Type, constant
from tunewright.backends.math import coefficients

if TYPE_CHECKING:
    from tunewright.backends.cpu.math.lanes import Vector

_NAME = "tw.reduce_angles"
_I128, _I192 = Type("i128"), Type("i192")
_EXPONENT_OF_UNIT = 1075
"""A float64 is its whole significand times 2**(exponent field - this)."""


def reduce_huge(x: Vector, *, halved: bool, shifted: bool) -> tuple[Vector, Vector]:
    fn = x.fn
    if _NAME not in fn.module.functions:
        _define(x)
    wide = x.cast("fpext", F64)
    angles, counts = (fn.allocate(str(wide.type), 8) for _ in range(2))
    fn.store(wide.reg, angles)
    numbers = (constant(number, I64) for number in (x.type.lanes, halved, shifted))
    fn.call(_NAME, VOID, angles, counts, *numbers)
    r = x.holding(fn.load(wide.type, angles))
    count = x.holding(fn.load(wide.type.as_integer(), counts))
    return r.cast("fptrunc", x.type), count.cast("trunc", x.type.as_integer())


def _define(caller: Vector) -> None:
    # Optimising the wide integers would take longer than compiling the rest of a sine.
    attributes = "noinline cold optnone"
    fn = caller.fn.module.function(_NAME, VOID, [PTR, PTR, I64, I64, I64], attributes=attributes)
    angles, counts, lanes, halved, shifted = fn.parameters
    with fn.loop(0, lanes) as lane:
        position = fn.mul(lane, 8)
        x = caller.within(fn, fn.load(F64, fn.offset(angles, position)))
        turns = _turns(x) << x.holding(halved).cast("zext", _I128)
        turns = turns + (x.holding(shifted).cast("zext", _I128) << 126)
        # Now 2**127 is one step. Doubling drops the count and leaves a signed rest.
        count = (turns + (1 << 126)) >> 127
        rest = (turns << 1).cast("sext", _I192) * coefficients.PI_TIMES_2_TO_61
        r = _to_float(rest >> x.holding(halved).cast("zext", _I192), 2.0 ** -(128 + 61))
        fn.store((r + (x - x)).reg, fn.offset(angles, position))  # NaN for an infinite x
        fn.store(count.cast("trunc", I64).reg, fn.offset(counts, position))
    fn.ret()


def _turns(x: Vector) -> Vector:
    """The fraction of x / (2 pi), in 128 bits."""
    fn, bits = x.fn, x.as_bits()
    fraction_bits = coefficients.TURN_BITS
    size = fraction_bits // 8 + 16
    escaped = "".join(f"\\{byte:02X}" for byte in coefficients.TURN.to_bytes(size, "little"))
    table = fn.module.define("tw.turn", f'private constant [{size} x i8] c"{escaped}"')
    # Only 192 bits of 1 / (2 pi) matter: those above make whole turns, those below next to nothing.
    field = ((bits >> 52) & 0x7FF).intrinsic("umax", 1023)
    significand = ((bits & ((1 << 52) - 1)) | (1 << 52)) << (field - _EXPONENT_OF_UNIT & 7)
    first_byte = fraction_bits // 8 - 24 - (field - _EXPONENT_OF_UNIT >> 3)
    window = bits.holding(fn.load(_I192, fn.offset(table, first_byte.reg)))
    turns = (significand.cast("zext", _I192) * window >> 64).cast("trunc", _I128)
    negative = (bits >> 63).cast("sext", _I128)
    return (turns ^ negative) - negative


def _to_float(number: Vector, unit: float) -> Vector:
    """A signed 192-bit count of units. The pieces convert exactly, and cancel exactly."""
    total = (number >> 140).cast("trunc", I64).cast("sitofp", F64) * (unit * 2.0**140)
    for position in (88, 36):
        piece = (number >> position).cast("trunc", I64) & ((1 << 52) - 1)
        total = total + piece.cast("sitofp", F64) * (unit * 2.0**position)
    return total
