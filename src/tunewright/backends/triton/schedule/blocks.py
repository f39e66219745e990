"""Gives each axis a block size, and decides whether it is held whole or rolled into a loop."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from tunewright.backends.triton.knobs import Plan
from tunewright.backends.triton.schedule.products import SMALLEST_SIDE, Product, matrix_product
from tunewright.ir.analysis import element_stride, power_at_least
from tunewright.ir.nodes import Axis, Block, Loop, Store, Value, walk

_HELD, _HELD_BY_PRODUCTS = 64, 128
"""The most elements of one tile in a thread's registers."""
_REGISTER_SHARE = 2
"""No one tile takes more than half of a processor's registers."""
_DEEPEST_HELD = 128
_SHORTEST_CHUNK = 16


def block_size(axis: Axis) -> int:
    """Of an axis that is held. An axis of size one takes no dimension, and has no mask."""
    bound = axis.limit if axis.static is None else axis.static
    return 1 if axis.static == 1 else max(power_at_least(axis.hint if bound is None else bound), 2)


def accesses(block: Block) -> Iterator[Value | Store]:
    for statement in walk(block):
        if isinstance(statement, Store) or (
            isinstance(statement, Value) and statement.op == "load"
        ):
            yield statement


def contiguous_axes(access: Value | Store) -> list[Axis]:
    array = access.array if isinstance(access, Store) else access.attribute
    return [axis for axis in access.axes if element_stride(array, access.indices, axis) == 1]


def short_reduced_axes(body: Block) -> list[Axis]:
    """Those that are expected to be short, and reach no store."""
    stored = {axis for each in walk(body) if isinstance(each, Store) for axis in each.axes}
    reduced = (axis for each in walk(body) if isinstance(each, Value) for axis in each.over)
    return [a for a in reduced if 1 < a.hint <= _SHORTEST_CHUNK and a not in stored]


class Blocks:
    """With `trust_hints`, an axis whose length the host knows may be held at its hint."""

    def __init__(self, body: Block, plan: Plan, *, trust_hints: bool) -> None:
        self._plan = plan
        self._tiles = [each for each in walk(body) if isinstance(each, Value | Store)]
        spans = [(s, loop) for loop in walk(body) if isinstance(loop, Loop) for s in loop.spans]
        self._tiled = {span.axis for span, _ in spans}
        self._stepped = {span.axis for span, loop in spans if not loop.parallel}
        self._contiguous = {axis for each in accesses(body) for axis in contiguous_axes(each)}
        self.sizes = {axis: block_size(axis) for tile in self._tiles for axis in tile.axes}
        self.rolled: set[Axis] = set()
        for axis in self._unbounded():
            if not (trust_hints and axis.length.op in ("scalar", "extent")):
                self._roll(axis, max(self.sizes[axis], _SHORTEST_CHUNK))
        for axis in short_reduced_axes(body) if plan.knobs.serial else ():
            self._roll(axis, 1)
        self._roll_products()
        while self._shrink_for_registers() or self._shrink_for_shared_memory():
            pass

    def volume(self, axes: Iterable[Axis]) -> int:
        return math.prod(self.sizes[axis] for axis in axes)

    def rolled_of(self, axes: Iterable[Axis]) -> tuple[Axis, ...]:
        return tuple(axis for axis in axes if axis in self.rolled)

    def assumptions(self) -> list[tuple[Value, int]]:
        """The lengths that are taken to be no greater than a number."""
        return [(a.length, self.sizes[a]) for a in self._unbounded() if a not in self.rolled]

    def products(self) -> dict[Value, Product]:
        dots = (tile for tile in self._tiles if isinstance(tile, Value) and tile.op == "dot")
        found = {
            dot: matrix_product(dot, self.sizes.__getitem__, self._plan.target) for dot in dots
        }
        return {dot: product for dot, product in found.items() if product}

    def shared_bytes(self) -> int:
        """What the products' factors take, with a copy for each stage of those that move."""
        total, moving = 0, self.rolled | self._stepped
        for product in self.products().values():
            for factor in (product.left, product.right):
                is_fetched = factor.op == "load" and not moving.isdisjoint(factor.axes)
                copies = self._plan.knobs.stages if is_fetched else 1
                total += self.volume(factor.axes) * factor.dtype.itemsize * copies
        return total

    def footprints(self) -> dict[tuple[Axis, ...], bool]:
        """The axes of each block that exists at some time, and whether a product works on it."""
        products = self.products()
        matrices = [{*v.axes} for dot in products for v in (dot, *dot.operands)]
        found = {}
        for tile in self._tiles:
            spreads = isinstance(tile, Value) and tile not in products
            axes = (*tile.axes, *tile.over) if isinstance(tile, Value) and spreads else tile.axes
            found[axes] = any(matrix.issuperset(axes) for matrix in matrices)
        return found

    def _unbounded(self) -> list[Axis]:
        return [axis for axis in self.sizes if axis.limit is None and axis.static is None]

    def _roll(self, axis: Axis, size: int) -> None:
        self.rolled.add(axis)
        self.sizes[axis] = size

    def _roll_products(self) -> None:
        """A loop lets the loads run ahead of the sums, so even a short inner axis gets one."""
        products, depth = self.products().values(), self._plan.knobs.depth
        kept = {axis for product in products for axis in (*product.rows, *product.columns)}
        for product in products:
            *outer, last = sorted(product.inner, key=self.sizes.__getitem__)
            is_reused = len(products) > 1 or last in kept or last in self._tiled
            if self.sizes[last] > (max(depth, _DEEPEST_HELD) if is_reused else depth):
                self._roll(last, depth)
                for axis in outer:
                    self._roll(axis, 1)

    def _shrink_for_registers(self) -> bool:
        footprints, threads = self.footprints(), self._plan.threads
        for axes in sorted(footprints, key=self.volume, reverse=True):
            in_product = footprints[axes]
            room = threads * (_HELD_BY_PRODUCTS if in_product else _HELD)
            if self.volume(axes) > min(room, self._plan.target.registers // _REGISTER_SHARE):
                return self._halve(axes)
            streams = not in_product and self.volume(axes) > threads * self._plan.knobs.unroll
            if streams and (long := [a for a in self.rolled_of(axes) if self._can_spare(a)]):
                return self._halve(long)
        return False

    def _shrink_for_shared_memory(self) -> bool:
        if self.shared_bytes() <= self._plan.target.shared_memory:
            return False
        factors = [f for product in self.products().values() for f in (product.left, product.right)]
        return self._halve(max((factor.axes for factor in factors), key=self.volume))

    def _can_spare(self, axis: Axis) -> bool:
        """Whether half of it still serves the products that it is a side of."""
        sides = (side for p in self.products().values() for side in p.sides if axis in side)
        return self.sizes[axis] > 1 and all(self.volume(side) > SMALLEST_SIDE for side in sides)

    def _halve(self, axes: Iterable[Axis]) -> bool:
        def appeal(axis: Axis) -> tuple[bool, float]:
            weight = 8 if axis in self.rolled else 0.25 if axis in self._tiled else 1
            weight /= 8 if axis in self._contiguous else 1
            return self._can_spare(axis), self.sizes[axis] * weight

        axis = max((axis for axis in axes if self.sizes[axis] > 1), key=appeal)
        self._roll(axis, self.sizes[axis] // 2)
        return True
