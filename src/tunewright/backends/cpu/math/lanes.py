"""`Lanes` as an LLVM register."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Self

from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import F32, F64, I32, Reg, Type, constant
from tunewright.backends.cpu.math.huge_angles import reduce_huge
from tunewright.backends.cpu.targets import Target
from tunewright.backends.math.lanes import Lanes, Lowering, Value, at_least, at_most, where

FLOAT_TYPES = {32: F32, 64: F64}

_LITERAL = re.compile(r"(?:splat \(\w+ )?(?:0x(?P<float>[0-9A-F]{16})|(?P<integer>-?\d+))\)?")
_ARITHMETIC = {"+": Function.add, "-": Function.sub, "*": Function.mul}
_OPCODES = {"/": "fdiv", "&": "and", "|": "or", "^": "xor", "<<": "shl"}
_PREDICATES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


class Vector(Lanes):
    """One lane or many."""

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
    def known(self) -> float | None:
        match = _LITERAL.fullmatch(self.reg.text)
        if match is None:
            return None
        if match["float"]:
            return float(struct.unpack(">d", bytes.fromhex(match["float"]))[0])
        return int(match["integer"]) if self.signed else int(match["integer"]) % (1 << self.width)

    @property
    def has_fma(self) -> bool:
        return self.target.has_fma

    @property
    def keeps_subnormals(self) -> bool:
        return True

    def holding(self, reg: Reg) -> Self:
        return self.__class__(self.fn, self.target, reg, self.signed)

    def within(self, fn: Function, reg: Reg) -> Self:
        """A register of another function."""
        return self.__class__(fn, self.target, reg)

    def like(self, value: Value) -> Self:
        if isinstance(value, (int, float)):
            return self.holding(constant(value, self.type))
        assert isinstance(value, self.__class__)
        return value

    # Other views of the same lanes, and conversions

    def as_unsigned(self) -> Self:
        return self.__class__(self.fn, self.target, self.reg, signed=False)

    def as_bits(self) -> Self:
        return self.within(self.fn, self.fn.bitcast(self.reg, self.type.as_integer()))

    def as_float(self) -> Self:
        return self.holding(self.fn.bitcast(self.reg, self.type.of(FLOAT_TYPES[self.width])))

    def cast(self, opcode: str, element: Type) -> Self:
        return self.holding(self.fn.cast(opcode, self.reg, element))

    def to_float(self, width: int) -> Self:
        if self.type.is_float:
            return self.cast("fpext" if width > self.width else "fptrunc", FLOAT_TYPES[width])
        return self.cast("sitofp" if self.signed else "uitofp", FLOAT_TYPES[width])

    # Arithmetic

    def instruction(self, opcode: str, other: Value) -> Self:
        return self.holding(self.fn.binary(opcode, self.reg, self.like(other).reg))

    def intrinsic(self, name: str, *others: Value) -> Self:
        return self.holding(self.fn.intrinsic(name, self.reg, *(self.like(x).reg for x in others)))

    def binary(self, operator: str, other: Value) -> Self:
        if operator in _ARITHMETIC:
            return self.holding(_ARITHMETIC[operator](self.fn, self.reg, self.like(other).reg))
        if operator == ">>":
            return self.instruction("ashr" if self.signed else "lshr", other)
        return self.instruction(_OPCODES[operator], other)

    def function(self, name: str, *others: Value) -> Self:
        if name in ("maximum", "minimum"):
            return self._extreme(self.like(others[0]), largest=name == "maximum")
        return self.intrinsic("roundeven" if name == "rint" else name, *others)

    def _extreme(self, other: Self, *, largest: bool) -> Self:
        """NaN wins. Of two zeros the result is NumPy's, which on x86 is the second."""
        if not self.type.is_float:
            name = ("s" if self.signed else "u") + ("max" if largest else "min")
            return self.intrinsic(name, other)
        if self.target.architecture == "aarch64":
            return self.intrinsic("maximum" if largest else "minimum", other)
        bound = at_least if largest else at_most
        if self.known is not None and not math.isnan(self.known):
            return bound(other, self)
        if other.known == 0:
            return where(self.compare("ugt" if largest else "ult", other), self, other)
        if other.known is not None and not math.isnan(other.known):
            return bound(self, other)
        return bound(other, self).replaced_at_nan(self, self)

    def replaced_at_nan(self, tested: Vector, replacement: Vector) -> Self:
        # Without the fence LLVM merges two selects, and no longer sees a max instruction.
        return where(tested.is_nan(), self.like(replacement), self.intrinsic("arithmetic.fence"))

    def multiply_add(self, factor: Value, term: Value, *, loose: bool = False) -> Self:
        """The target decides on fusing, never LLVM, so every lane count rounds alike."""
        return self.intrinsic("fma", factor, term) if self.has_fma else self * factor + term

    def scaled(self, exponent: Lanes, kept: Callable[[], Lanes]) -> Lanes | None:
        fn, lanes = self.fn, 512 // self.width
        if self.target.name != "avx512" or self.type.lanes < lanes:
            return None
        name = f"llvm.x86.avx512.mask.scalef.p{'s' if self.width == 32 else 'd'}.512"
        native, present_rounding = self.type.times(lanes), constant(4, I32)
        wholes = (fn.pieces(self.like(x).reg, lanes) for x in (self, exponent, kept()))
        parts = []
        for number, power, mask in zip(*wholes, strict=True):
            bits = fn.bitcast(mask, Type(f"i{lanes}"))
            zero = constant(0, native)
            parts.append(fn.call(name, native, number, power, zero, bits, present_rounding))
        return self.holding(fn.joined(parts))

    def __neg__(self) -> Self:
        return self.holding(self.fn.negate(self.reg))

    def __abs__(self) -> Self:
        if self.type.is_float:
            return self.intrinsic("fabs")
        return where(self < 0, -self, self) if self.signed else self

    # Comparisons

    def compare(self, predicate: str, other: Value) -> Self:
        return self.holding(self.fn.compare(predicate, self.reg, self.like(other).reg))

    def relation(self, operator: str, other: Value) -> Self:
        name = _PREDICATES[operator]
        if self.type.is_float:
            return self.compare(("u" if name == "ne" else "o") + name, other)
        if name in ("eq", "ne"):
            return self.compare(name, other)
        return self.compare(("s" if self.signed else "u") + name, other)

    def is_nan(self, other: Value = 0) -> Self:
        return self.compare("uno", other)

    def nan_where(self, mask: Callable[[], Lanes]) -> Self:
        # All ones is a NaN, and an `or` is cheaper than a blend.
        return (self.as_bits() | self.like(mask()).cast("sext", self.type.as_integer())).as_float()

    def select(self, mask: Lanes, chosen: Value, otherwise: Value) -> Self:
        return self.holding(self.fn.select(*(self.like(x).reg for x in (mask, chosen, otherwise))))

    # Control flow

    def variable(self) -> _Variable:
        return _Variable(self)

    def rarely(self) -> AbstractContextManager[None]:
        return self.fn.when(self.fn.any(self.reg), rare=True)

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Lanes], None]]:
        with self.fn.repeat() as done:
            yield lambda mask: self.fn.leave_unless(self.fn.any(self.like(mask).reg), done)

    def call(self, name: str, body: Lowering, other: Lanes) -> Self:
        module, type, symbol = self.fn.module, self.type, f"tw.{name}.{self.type.mangled}"
        if symbol not in module.functions:
            fn = module.function(symbol, type, [type, type], attributes="noinline cold")
            fn.ret(self.like(body(*(self.within(fn, each) for each in fn.parameters))).reg)
        return self.holding(self.fn.call(symbol, type, self.reg, self.like(other).reg))

    def reduce_huge_angle(self, *, halved: bool, shifted: bool) -> tuple[Lanes, Lanes]:
        return reduce_huge(self, halved=halved, shifted=shifted)

    def in_float64(self, body: Callable[[Lanes], tuple[Lanes, Lanes]]) -> tuple[Lanes, Lanes]:
        number, count = body(self.to_float(64))
        return number.to_float(32), self.like(count).cast("trunc", I32)


class _Variable:
    def __init__(self, initial: Vector) -> None:
        self._model = initial
        self._slot = initial.fn.variable(initial.reg)

    def get(self) -> Vector:
        return self._model.holding(self._slot.get())

    def set(self, value: Lanes) -> None:
        self._slot.set(self._model.like(value).reg)
