"""`Lanes` as one WGSL scalar, with IEEE 754's meaning kept from the shader compiler.

WGSL lets a compiler regroup float arithmetic and assume that there are no NaNs, infinities or
signed zeros. It has no such freedom with integers, so what depends on those goes through the bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Self

from tunewright.backends.math.lanes import Lanes, Lowering, Value
from tunewright.backends.webgpu.scalars import rounding
from tunewright.backends.webgpu.scalars.huge_angles import reduce_huge
from tunewright.backends.webgpu.scalars.literals import held, spell, width_of
from tunewright.backends.webgpu.scalars.routines import Routine

_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_BUILTINS = {"rint": "round", "maximum": "max", "minimum": "min"}


class Scalar(Lanes):
    __slots__ = ("_known", "routine", "signed", "text", "type")

    def __init__(self, routine: Routine, type: str, text: str, known: float | None = None) -> None:
        self.routine = routine
        self.type = type
        self.text = text
        self.signed = type[0] in "if"
        self._known = known

    @property
    def width(self) -> int:
        return width_of(self.type)

    @property
    def is_float(self) -> bool:
        return self.type[0] == "f"

    @property
    def known(self) -> float | None:
        return self._known

    @property
    def has_fma(self) -> bool:
        return False

    @property
    def keeps_subnormals(self) -> bool:
        return False

    def constant(self, number: float, type: str) -> Self:
        number = held(number, type)
        return self.__class__(self.routine, type, spell(number, type, self.routine.library), number)

    def like(self, value: Value) -> Self:
        if isinstance(value, (int, float)):
            return self.constant(value, self.type)
        assert isinstance(value, self.__class__)
        return value.view(self.type)

    def compute(self, type: str, template: str, *others: Scalar) -> Self:
        """A new value. The template's fields are this one and the others."""
        operands: list[Scalar] = [self, *others]
        texts = [each.text for each in operands]
        if all(each.known is not None for each in operands):
            # WGSL rejects a constant expression that overflows, and a `let` is not one.
            texts[0] = self.routine.bind(self.text)
        return self.__class__(self.routine, type, self.routine.bind(template.format(*texts)))

    # Other views of the same bits, and conversions

    def view(self, type: str) -> Self:
        if type == self.type:
            return self
        if self.known is not None and type[0] != "f":
            bits = self.format.encode(self.known) if self.is_float else self.known
            return self.constant(bits, type)
        return self.compute(type, f"bitcast<{type}>({{}})")

    def as_unsigned(self) -> Self:
        return self.view(f"u{self.width}")

    def as_bits(self) -> Self:
        return self.view(f"i{self.width}")

    def as_float(self) -> Self:
        return self.view(f"f{self.width}")

    def convert(self, type: str) -> Self:
        if type == self.type:
            return self
        if self.known is not None and "f" not in (type[0], self.type[0]):
            return self.constant(self.known, type)
        template = f"{type}({{}})"
        narrows = self.type == "f64" and type == "f32"
        return self.compute(type, self._fenced(template, type) if narrows else template)

    def to_float(self, width: int) -> Self:
        return self.convert(f"f{width}")

    # Arithmetic

    def _fenced(self, template: str, type: str) -> str:
        """The same float, rounded and with its origin hidden.

        The integer `min` changes only the bits of one NaN, to another's, yet cannot be removed.
        """
        bits, library = f"u{type[1:]}", self.routine.library
        limit = spell(held(-2, bits), bits, library)
        body = [f"return bitcast<{type}>(min(bitcast<{bits}>(x), {limit}));"]
        return f"{library.define(f'rounded_{type}', [f'x: {type}'], type, body)}({template})"

    def disguised(self, other: Scalar) -> Self:
        """The same float. A constant zero is made to seem to depend on the other, which is not one.

        Compilers fold x * 0 and x + 0 whatever x is. None knows that no square ends in binary 101.
        """
        if self.known != 0 or other.known is not None:
            return self
        bits = other.as_unsigned().convert("u32")
        never = (bits * bits & 7).equals(5).convert(f"i{self.width}")
        return (self.as_bits() | never).as_float()

    def distinct(self) -> Self:
        """The same float, which the compiler cannot tell to be the same."""
        return (
            self
            if self.known is not None
            else self.like(self.as_unsigned().function("minimum", -3))
        )

    def rough(self, template: str, *others: Scalar) -> Self:
        """A float as the adapter computes it."""
        return self.compute(self.type, self._fenced(template, self.type), *others)

    def binary(self, operator: str, other: Value) -> Self:
        if operator in ("<<", ">>"):
            count = other if isinstance(other, Scalar) else self.like(other)
            if count.known is not None:
                count = self.constant(count.known % self.width, "u32")
            return self.compute(self.type, f"{{}} {operator} {{}}", count.convert("u32"))
        other = self.like(other)
        if self.type == "bool" and operator == "^":
            operator = "!="
        template = f"{{}} {operator} {{}}"
        if not self.is_float:
            return self.compute(self.type, template, other)
        if 0 in (self.known, other.known) and None in (self.known, other.known):
            return self.disguised(other).binary(operator, other.disguised(self))
        if operator != "/" or self.routine.library.rounds_exactly:
            return self.rough(template, other)
        if other.known and math.frexp(other.known)[0] == 0.5 and 1e-30 < other.known < 1e30:
            return self * (1 / other.known)
        return self.call("quotient", rounding.divide, other)

    def multiply_add(self, factor: Value, term: Value, *, loose: bool = False) -> Self:
        factor, term = self.like(factor), self.like(term)
        if 0 in (self.known, factor.known, term.known):
            return self * factor + term
        template = "fma({}, {}, {})"
        template = template if loose else self._fenced(template, self.type)
        return self.compute(self.type, template, factor, term)

    def __neg__(self) -> Self:
        if self.known is not None:
            return self.like(-self.known)
        return (self.as_bits() ^ self.format.sign_bit).as_float() if self.is_float else 0 - self

    def __abs__(self) -> Self:
        if self.known is not None:
            return self.like(abs(self.known))
        if self.is_float:
            return (self.as_bits() & self.format.sign_bit - 1).as_float()
        return self.select(self < 0, -self, self) if self.signed else self

    def function(self, name: str, *others: Value) -> Self:
        operands = [self.like(other) for other in others]
        if name == "copysign":
            sign = operands[0].as_bits() & self.format.sign_bit
            return (self.as_bits() & self.format.sign_bit - 1 | sign).as_float()
        if self.is_float and name in ("maximum", "minimum"):
            wins = self.relation(">" if name == "maximum" else "<", operands[0])
            return self.select(wins | self.is_nan(), self, operands[0])
        if self.type == "f64" and name in ("trunc", "rint"):
            return self._whole_size(name).function("copysign", self)
        call = f"{_BUILTINS.get(name, name)}({', '.join(['{}'] * (len(others) + 1))})"
        if name == "sqrt":
            if self.routine.library.rounds_exactly:
                return self.select(self < 0, math.nan, self.rough(call))
            return self.call("root", rounding.sqrt)
        result = self.compute(self.type, call, *operands)
        return result.function("copysign", self) if self.is_float else result

    def _whole_size(self, name: str) -> Self:
        """Without AVX-512, lavapipe's float64 `trunc` and `round` are wrong. Its `floor` is not."""
        size, least_whole = self.like(abs(self)), 2.0**self.format.fraction
        if name == "trunc":
            return size.function("floor")
        return self.select(size < least_whole, size + least_whole - least_whole, size)

    # Comparisons

    def relation(self, operator: str, other: Value) -> Self:
        other = self.like(other)
        if self.type == "bool" and operator not in ("==", "!="):
            return self.convert("u32").relation(operator, other.convert("u32"))
        if not self.is_float:
            return self.compute("bool", f"{{}} {operator} {{}}", other)
        if operator == "!=":
            return ~self.equals(other)
        if self.known is not None and other.known is None:
            return other.relation(_MIRRORED[operator], self)
        if other.known is not None and math.isinf(other.known):
            holds = self._ordered_bits().relation(operator, other._ordered_bits())
        else:
            holds = self.compute("bool", f"{{}} {operator} {{}}", other)
        return holds & ~self.is_nan(other)

    def _ordered_bits(self) -> Self:
        """An integer that sorts as the float does, but for NaN and the two zeros."""
        bits = self.as_bits()
        return bits.select(bits < 0, bits ^ self.format.sign_bit - 1, bits)

    def __invert__(self) -> Self:
        return self.compute(self.type, "!{}" if self.type == "bool" else "~{}")

    def is_nan(self, other: Value = 0) -> Self:
        form, other = self.format, self.like(other)
        mine = (self.as_bits() & form.sign_bit - 1) > form.encode(math.inf)
        is_number = other.known is not None and not math.isnan(other.known)
        return mine if is_number else mine | other.is_nan()

    def nan_where(self, mask: Callable[[], Lanes]) -> Self:
        return self.select(mask(), math.nan, self)

    def select(self, mask: Lanes, chosen: Value, otherwise: Value) -> Self:
        assert isinstance(mask, Scalar)
        chosen, otherwise = self.like(chosen), self.like(otherwise)
        numbers = chosen.known, otherwise.known
        if self.is_float and 0 in numbers and None not in numbers:
            # Mesa turns a choice between -1 and 0 into a negated bool, which makes the zero -0.
            difference = chosen.as_bits() ^ otherwise.as_bits()
            changed = -mask.convert(f"i{self.width}") & difference
            return (otherwise.as_bits() ^ changed).as_float()
        return otherwise.compute(self.type, "select({}, {}, {})", chosen, mask)

    # Control flow

    def variable(self) -> _Variable:
        return _Variable(Scalar(self.routine, self.type, self.routine.bind(self.text, "var")))

    def rarely(self) -> AbstractContextManager[None]:
        return self.routine.block(f"if {self.text}")

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Lanes], None]]:
        def leave_unless(mask: Lanes) -> None:
            assert isinstance(mask, Scalar)
            self.routine.line(f"if !{mask.text} {{ break; }}")

        with self.routine.block("loop"):
            yield leave_unless

    def call(self, name: str, body: Lowering, *others: Lanes) -> Self:
        routine, names = Routine(self.routine.library), "abc"[: 1 + len(others)]
        result = self.like(body(*(Scalar(routine, self.type, each) for each in names)))
        parameters = [f"{each}: {self.type}" for each in names]
        lines = [*routine.lines, f"return {result.text};"]
        callee = routine.library.define(f"{name}_{self.type}", parameters, self.type, lines)
        fields = ", ".join("{}" for _ in names)
        return self.compute(self.type, f"{callee}({fields})", *map(self.like, others))

    def reduce_huge_angle(self, *, halved: bool, shifted: bool) -> tuple[Lanes, Lanes]:
        return reduce_huge(self, halved=halved, shifted=shifted)

    def in_float64(self, body: Callable[[Lanes], tuple[Lanes, Lanes]]) -> None:
        return None


class _Variable:
    def __init__(self, place: Scalar) -> None:
        self._place = place

    def get(self) -> Scalar:
        return self._place.compute(self._place.type, "{}")

    def set(self, value: Lanes) -> None:
        self._place.routine.line(f"{self._place.text} = {self._place.like(value).text};")
