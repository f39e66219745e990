"""A matrix product: slabs of both operands in workgroup memory, and the sums in registers.

An invocation's rows and columns lie a team's width apart, so that neighbours read neighbouring
words of a slab and write neighbouring elements of the result.
"""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np

from tunewright.backends.webgpu.emit.accumulators import Accumulator, Cascade
from tunewright.backends.webgpu.emit.buffers import Buffers
from tunewright.backends.webgpu.emit.code import scaled, summed
from tunewright.backends.webgpu.emit.elements import Elements
from tunewright.backends.webgpu.emit.frame import At, Frame, Position
from tunewright.backends.webgpu.emit.loops import guard, is_inside, lane_along, rounds, visit
from tunewright.backends.webgpu.emit.nests import Nests
from tunewright.backends.webgpu.schedule.records import Nest, Product, Spread
from tunewright.backends.webgpu.schedule.spreads import memory_order, share_out
from tunewright.ir.analysis import volume
from tunewright.ir.dtypes import INT64
from tunewright.ir.nodes import Axis, Value

_PLAIN_DEPTHS = 1 << 11, 1 << 16
"""A sum that is expected to be deeper than one of these gets one more level of partial sums."""


class Products:
    def __init__(self, frame: Frame, buffers: Buffers, elements: Elements, nests: Nests) -> None:
        self._frame, self._buffers, self._elements, self._nests = frame, buffers, elements, nests
        self._code = frame.code

    def emit(self, epilogue: Nest, product: Product) -> None:
        frame, sides = self._frame, (product.rows, product.columns)
        with ExitStack() as stack:
            batch = self._each(stack, [axis for axis in product.dot.axes if axis not in sides])
            firsts = [
                stack.enter_context(rounds(frame, axis, size))
                for axis, size in zip(sides, product.block, strict=True)
            ]
            spread = Spread(dict(zip(sides, product.lanes, strict=True)))
            lanes = [self._code.let(a.name, lane_along(spread, a, frame.team)) for a in sides]
            sums = self._multiply(product, batch, firsts, lanes)
            corner = [summed(first, lane) for first, lane in zip(firsts, lanes, strict=True)]
            self._finish(epilogue, product, batch, corner, sums)

    def _each(self, stack: ExitStack, axes: list[Axis]) -> At:
        """The whole team goes through these axes together."""
        at = {}
        for axis in axes:
            text = stack.enter_context(rounds(self._frame, axis, 1))
            at[axis] = Position(text, self._code.depth)
        return at

    def _multiply(
        self, product: Product, batch: At, firsts: list[str], lanes: list[str]
    ) -> list[list[Accumulator]]:
        frame, code, dot = self._frame, self._code, product.dot
        rows, columns = product.registers
        sums = [[Accumulator(frame, dot) for _ in range(columns)] for _ in range(rows)]
        levels = sum(volume(dot.over) > depth for depth in _PLAIN_DEPTHS)
        cascade = Cascade(frame, [each for row in sums for each in row], levels)
        with ExitStack() as stack:
            at = {**batch, **self._each(stack, [a for a in dot.over if a is not product.depth])}
            first = stack.enter_context(rounds(frame, product.depth, product.slab))
            for side in range(2):
                self._stage(product, side, at, firsts[side], first)
            code.line("workgroupBarrier();")
            step = code.name("step")
            with code.block(f"for (var {step} = 0; {step} < {product.slab}; {step} += 1)"):
                lefts, rights = (self._factors(product, side, step, lanes[side]) for side in (0, 1))
                for left, row in zip(lefts, sums, strict=True):
                    for right, accumulator in zip(rights, row, strict=True):
                        accumulator.add_product(left, right)
            code.line("workgroupBarrier();")
            cascade.tick()
        cascade.settle()
        return sums

    def _slot(self, product: Product, side: int, step: str, place: str) -> str:
        array = self._buffers.exchange(product.dot.dtype, product.staged_size)
        start = side * product.slab * product.pitches[0]
        return f"{array}[{summed(start, scaled(step, product.pitches[side]), place)}]"

    def _factors(self, product: Product, side: int, step: str, lane: str) -> list[str]:
        places = (summed(lane, n * product.lanes[side]) for n in range(product.registers[side]))
        stem = ("left", "right")[side]
        return [self._code.let(stem, self._slot(product, side, step, place)) for place in places]

    def _stage(self, product: Product, side: int, outer: At, first: str, first_step: str) -> None:
        """Copies a slab of one operand, with zeros beyond its ends."""
        frame, code, dtype = self._frame, self._code, product.dot.dtype
        own = (product.rows, product.columns)[side]
        (operand,) = (each for each in product.dot.operands if own in each.axes)
        starts = {product.depth: first_step, own: first}
        sizes = {product.depth: product.slab, own: product.block[side]}
        parts = {axis: _fixed_axis(sizes[axis]) for axis in memory_order(sizes, [operand])}
        with visit(frame, Spread(share_out([*parts.values()], frame.team)), frame.team) as (local,):
            places = {axis: local[part].text for axis, part in parts.items()}
            texts = {a: code.let(a.name, summed(starts[a], places[a])) for a in parts}
            staged = code.var(
                "staged", frame.scalars.type(dtype), frame.scalars.literal(dtype.type())
            )
            with code.block(guard(is_inside(frame, a, texts[a], sizes[a]) for a in parts)):
                at = {**outer, **{a: Position(text, code.depth) for a, text in texts.items()}}
                code.line(f"{staged} = {self._elements.get(operand, at, dtype)};")
            code.line(
                f"{self._slot(product, side, places[product.depth], places[own])} = {staged};"
            )

    def _finish(
        self,
        epilogue: Nest,
        product: Product,
        batch: At,
        corner: list[str],
        sums: list[list[Accumulator]],
    ) -> None:
        frame, code = self._frame, self._code
        (height, width), (down, across) = product.block, product.lanes
        columns = [
            code.let(product.columns.name, summed(corner[1], n * across))
            for n in range(len(sums[0]))
        ]
        for number, accumulators in enumerate(sums):
            row = code.let(product.rows.name, summed(corner[0], number * down))
            with code.block(guard([is_inside(frame, product.rows, row, height)])):
                outer = {**batch, product.rows: Position(row, code.depth)}
                for column, accumulator in zip(columns, accumulators, strict=True):
                    with code.block(guard([is_inside(frame, product.columns, column, width)])):
                        at = {**outer, product.columns: Position(column, code.depth)}
                        self._elements.provide(product.dot, at, accumulator.result)
                        self._nests.write(epilogue, [at])


def _fixed_axis(size: int) -> Axis:
    return Axis("part", Value("constant", (), INT64, attribute=np.int64(size)), size, size)
