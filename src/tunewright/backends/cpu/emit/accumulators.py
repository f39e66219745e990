"""The running state of one reduction at one point."""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.backends.cpu.emit.frame import Frame
from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import F64, I16, I32, I64, Reg, Type, constant
from tunewright.backends.cpu.math import lower_pointwise, register_type
from tunewright.ir.analysis import reduction_name
from tunewright.ir.nodes import Value
from tunewright.ir.ops import REDUCTIONS

_PAIR_PRODUCTS = {
    4: "llvm.x86.sse2.pmadd.wd",
    8: "llvm.x86.avx2.pmadd.wd",
    16: "llvm.x86.avx512.pmaddw.d.512",
}


def _halves(fn: Function, vector: Reg) -> tuple[Reg, Reg]:
    half = vector.type.lanes // 2
    if half == 1:
        return fn.extract(vector, 0), fn.extract(vector, 1)
    return fn.shuffle(vector, None, range(half)), fn.shuffle(vector, None, range(half, 2 * half))


class Accumulator:
    """Holds one partial result for each width of step. `lanes` is the width of the final one."""

    def __init__(self, frame: Frame, value: Value, widths: Sequence[int], lanes: int) -> None:
        self._fn = frame.fn
        self._target = frame.job.target
        self._dtype = value.operands[0].dtype
        self._reduction = REDUCTIONS[reduction_name(value)]
        self._type = register_type(self._dtype)
        self._lanes = lanes
        self._partials = {width: self._fn.variable(self._identity(width)) for width in widths}

    def _identity(self, lanes: int) -> Reg:
        return constant(self._reduction.identity(self._dtype), self._type.times(lanes))

    def _apply(self, op: str, *operands: Reg) -> Reg:
        return lower_pointwise(self._fn, self._target, op, self._dtype, operands)

    def add(self, terms: Sequence[Reg], lanes: int, mask: Reg | None) -> None:
        """Takes in one term, or the product of two."""
        partial = self._partials[lanes]
        before = partial.get()
        if len(terms) == 1:
            after = self._apply(self._reduction.combine, before, terms[0])
        elif self._type.is_float:
            after = self._apply("fma", *terms, before)
        else:
            after = self._apply("add", before, self._apply("multiply", *terms))
        partial.set(self._fn.select(mask, after, before) if mask else after)

    def _narrowed(self, vector: Reg, lanes: int) -> Reg:
        if lanes == 1 and self._dtype.kind == "b" and self._reduction.combine == "bitwise_or":
            return self._fn.any(vector)
        while vector.type.lanes > lanes:
            vector = self._apply(self._reduction.combine, *_halves(self._fn, vector))
        return vector

    def _joined(self) -> Reg:
        lanes = min(self._partials)
        first, *rest = (self._narrowed(partial.get(), lanes) for partial in self._partials.values())
        for vector in rest:
            first = self._apply(self._reduction.combine, first, vector)
        return first

    def result(self) -> Reg:
        return self._narrowed(self._joined(), self._lanes)


class BlockedSum(Accumulator):
    """A long float sum: each block is summed apart, and the blocks' sums meet in float64."""

    def __init__(self, frame: Frame, value: Value, widths: Sequence[int], lanes: int) -> None:
        super().__init__(frame, value, widths, lanes)
        self._total = self._fn.variable(constant(0, F64.times(min(widths))))

    def end_block(self) -> None:
        fn = self._fn
        self._total.set(fn.add(self._total.get(), fn.cast("fpext", self._joined(), F64)))
        for width, partial in self._partials.items():
            partial.set(self._identity(width))

    def result(self) -> Reg:
        self.end_block()
        total = self._total.get()
        while total.type.lanes > self._lanes:
            total = self._fn.add(*_halves(self._fn, total))
        return self._fn.cast("fptrunc", total, self._type)


class PairedSum(Accumulator):
    """A dot of words that each hold two int16 terms. LLVM fuses its two steps where it can."""

    def add(self, terms: Sequence[Reg], lanes: int, mask: Reg | None) -> None:
        fn = self._fn
        width = min(max(lanes, min(_PAIR_PRODUCTS)), self._target.vector_bytes // 4)
        left, right = (self._native_pieces(fn.splat(term, lanes), width) for term in terms)
        sums = fn.joined(
            [
                fn.call(_PAIR_PRODUCTS[width], I32.times(width), *pair)
                for pair in zip(left, right, strict=True)
            ]
        )
        if lanes < width:
            sums = fn.shuffle(sums, None, range(lanes)) if lanes > 1 else fn.extract(sums, 0)
        super().add([sums], lanes, mask)

    def _native_pieces(self, words: Reg, width: int) -> list[Reg]:
        fn, lanes = self._fn, words.type.lanes
        if lanes == 1:
            words = fn.splat(words, width)
        elif lanes < width:
            words = fn.shuffle(words, None, [lane % lanes for lane in range(width)])
        return [fn.bitcast(piece, I16.times(2 * width)) for piece in fn.pieces(words, width)]


class Count(Accumulator):
    """A sum of bools, whose bits are counted without being widened first."""

    def __init__(self, frame: Frame, value: Value, widths: Sequence[int], lanes: int) -> None:
        super().__init__(frame, value, [1], 1)

    def add(self, terms: Sequence[Reg], lanes: int, mask: Reg | None) -> None:
        fn, flags = self._fn, self._fn.splat(terms[0], lanes)
        bits = fn.bitcast(fn.binary("and", flags, mask) if mask else flags, Type(f"i{lanes}"))
        count = fn.intrinsic("ctpop", bits)
        count = fn.cast("zext" if lanes < self._type.bits else "trunc", count, self._type)
        super().add([count], 1, None)


class Locator(Accumulator):
    """argmax and argmin. Each lane keeps its first winner, and a NaN beats every number."""

    def __init__(self, frame: Frame, value: Value, widths: Sequence[int], lanes: int) -> None:
        super().__init__(frame, value, widths, lanes)
        self.position_type = frame.job.offset_type if self._dtype.itemsize <= 4 else I64
        # An unrolled outer axis runs inside the inner ones' loops, so terms can come out of order.
        self._in_order = len(value.over) == 1
        self._positions = {
            width: self._fn.variable(constant(0, self.position_type.times(width)))
            for width in widths
        }

    def _beats(self, challenger: Reg, holder: Reg) -> Reg:
        fn = self._fn
        order = "gt" if self._reduction.combine == "maximum" else "lt"
        if not self._type.is_float:
            return fn.compare(("s" if self._dtype.kind == "i" else "u") + order, challenger, holder)
        ahead = fn.compare(f"u{order}", challenger, holder)
        return fn.binary("and", ahead, fn.compare("ord", holder, 0.0))

    def offer(self, term: Reg, position: Reg, lanes: int, mask: Reg | None) -> None:
        fn, best, place = self._fn, self._partials[lanes], self._positions[lanes]
        if self._in_order:
            wins = self._beats(term, best.get())
        else:
            wins = self._replaces((best.get(), place.get()), (term, position))
        wins = fn.binary("and", wins, mask) if mask else wins
        best.set(fn.select(wins, term, best.get()))
        place.set(fn.select(wins, position, place.get()))

    def _replaces(self, first: tuple[Reg, Reg], second: tuple[Reg, Reg]) -> Reg:
        fn = self._fn
        earlier = fn.compare("slt", second[1], first[1])
        no_worse = fn.invert(self._beats(first[0], second[0]))
        ahead = self._beats(second[0], first[0])
        return fn.binary("or", ahead, fn.binary("and", no_worse, earlier))

    def _better(self, first: tuple[Reg, Reg], second: tuple[Reg, Reg]) -> tuple[Reg, Reg]:
        fn, wins = self._fn, self._replaces(first, second)
        return fn.select(wins, second[0], first[0]), fn.select(wins, second[1], first[1])

    def _narrowed_pair(self, pair: tuple[Reg, Reg], lanes: int) -> tuple[Reg, Reg]:
        while pair[0].type.lanes > lanes:
            terms, positions = _halves(self._fn, pair[0]), _halves(self._fn, pair[1])
            pair = self._better((terms[0], positions[0]), (terms[1], positions[1]))
        return pair

    def result(self) -> Reg:
        first, *rest = (
            self._narrowed_pair((partial.get(), self._positions[width].get()), min(self._partials))
            for width, partial in self._partials.items()
        )
        for pair in rest:
            first = self._better(first, pair)
        return self._fn.cast("sext", self._narrowed_pair(first, self._lanes)[1], I64)
