"""The variables in which an invocation gathers a reduction."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tunewright.backends.webgpu.emit.frame import Frame
from tunewright.ir.analysis import reduction_name
from tunewright.ir.dtypes import INT32
from tunewright.ir.nodes import Value
from tunewright.ir.ops import REDUCTIONS

RUN = 32
"""A float sum takes so many terms one after another, and then so many such sums, and so on."""
_NOWHERE = str(np.iinfo(np.int32).max)


class Accumulator:
    """Its state is the result so far and, for argmax and argmin, where that was found."""

    def __init__(self, frame: Frame, value: Value) -> None:
        self._frame = frame
        name = value.attribute[0] if value.op == "scan" else reduction_name(value)
        self._reduction = REDUCTIONS[name]
        self.dtype = frame.widths.computed(value)
        self.dtypes = [self.dtype, INT32] if self._reduction.locates else [self.dtype]
        start = self.dtype.type(np.asarray(self._reduction.identity(self.dtype)).astype(self.dtype))
        self.is_float_sum = name == "add" and self.dtype.kind == "f"
        if self.is_float_sum and value.op == "scan":
            start = -start  # Adding it keeps the sign of a first element that is zero.
        self.identity = frame.scalars.literal(start)
        self.state = [frame.code.var("total", frame.scalars.type(self.dtype), self.identity)]
        if self._reduction.locates:
            self.state.append(frame.code.var("place", "i32", _NOWHERE))

    @property
    def result(self) -> str:
        return self.state[-1]

    def combined(self, first: str, second: str) -> str:
        return self._frame.scalars.pointwise(self._reduction.combine, self.dtype, [first, second])

    def add_product(self, left: str, right: str) -> None:
        pointwise, (total,) = self._frame.scalars.pointwise, self.state
        if self.dtype.kind == "f":
            self._frame.code.line(
                f"{total} = {pointwise('fma', self.dtype, [left, right, total])};"
            )
        else:
            self.merge([pointwise("multiply", self.dtype, [left, right])])

    def merge(self, other: Sequence[str]) -> None:
        """With a term, or with another accumulator's state."""
        code, total = self._frame.code, self.state[0]
        if not self._reduction.locates:
            return code.line(f"{total} = {self.combined(total, other[0])};")
        term, place = (text if text.isidentifier() else code.let("other", text) for text in other)
        with code.block(f"if {self._wins(term, place)}"):
            code.line(f"{total} = {term};")
            code.line(f"{self.result} = {place};")

    def _wins(self, term: str, place: str) -> str:
        """The first of the best, where NaN is better than any number."""

        def test(op: str, *operands: str) -> str:
            return self._frame.scalars.pointwise(op, self.dtype, operands)

        best, is_earlier = self.state[0], f"({place} < {self.result})"
        beats = test("greater" if self._reduction.combine == "maximum" else "less", term, best)
        wins = f"{beats} | ({test('equal', term, best)} & {is_earlier})"
        if self.dtype.kind != "f":
            return wins
        return f"{wins} | ({test('isnan', term)} & (!{test('isnan', best)} | {is_earlier}))"


class Cascade:
    """Sums of sums, which keep a long float sum's error of the order of pairwise summation."""

    def __init__(self, frame: Frame, accumulators: Sequence[Accumulator], levels: int) -> None:
        self._code = code = frame.code
        self._accumulators = accumulators
        self._levels = levels * accumulators[0].is_float_sum
        self._sums = []
        for each in accumulators:
            type = frame.scalars.type(each.dtype)
            higher = [code.var("sums", type, each.identity) for _ in range(self._levels)]
            self._sums.append([each.result, *higher])
        self._count = code.var("count", "i32", "0") if self._levels else ""

    def tick(self) -> None:
        """After each term."""
        if self._levels:
            self._code.line(f"{self._count} += 1;")
            self._carry(0)

    def _carry(self, level: int) -> None:
        with self._code.block(f"if ({self._count} & {RUN ** (level + 1) - 1}) == 0"):
            for each, sums in zip(self._accumulators, self._sums, strict=True):
                lower, higher = sums[level : level + 2]
                self._code.line(f"{higher} = {each.combined(higher, lower)};")
                self._code.line(f"{lower} = {each.identity};")
            if level + 1 < self._levels:
                self._carry(level + 1)

    def settle(self) -> None:
        for each, sums in zip(self._accumulators, self._sums, strict=True):
            for higher in sums[1:]:
                each.merge([higher])


def cascade_levels(terms: int | None) -> int:
    """For an invocation with at most so many terms, if that is known."""
    return next((n for n in range(3) if terms is not None and terms <= 2 * RUN ** (n + 1)), 3)
