"""The tile sizes and knobs that are worth an estimate."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product as combinations
from typing import TypeAlias

from tunewright.backends.triton.knobs import Knobs, Plan
from tunewright.backends.triton.schedule.blocks import (
    accesses,
    block_size,
    contiguous_axes,
    short_reduced_axes,
)
from tunewright.backends.triton.schedule.products import matrix_product
from tunewright.ir.analysis import power_at_least
from tunewright.ir.dtypes import FLOAT32, is_half
from tunewright.ir.nodes import Axis, Definition, Loop, Span, Value, walk
from tunewright.ir.passes.inner_lanes import runs_in_lanes
from tunewright.ir.passes.running_maximum import weighted_sums
from tunewright.ir.passes.tile_sizes import open_spans

Choice: TypeAlias = tuple[tuple[int, ...], Knobs]

_TENSOR_TILES = (
    (128, 256),
    (256, 128),
    (128, 128),
    (128, 64),
    (64, 128),
    (64, 64),
    (32, 64),
    (16, 32),
)
_VECTOR_TILES = ((128, 128), (128, 64), (64, 64), (32, 64), (32, 32), (16, 16))
_GROUP_ELEMENTS = (256, 1024, 2048, 4096)
_INTERPRETED_ELEMENTS = 1 << 16
_MOST_THREADS = 512


class Tilings:
    def __init__(self, definition: Definition, plan: Plan) -> None:
        self._plan = plan
        self._spans = open_spans(definition)
        statements = list(walk(definition.body))
        self._loops = [each for each in statements if isinstance(each, Loop)]
        self._values = [each for each in statements if isinstance(each, Value)]
        found = (matrix_product(value, block_size, plan.target) for value in self._values)
        self._has_short_sums = bool(short_reduced_axes(definition.body))
        self._has_softmax = bool(weighted_sums(definition))
        self.products = list(filter(None, found))
        self._contiguity = Counter(
            a for each in accesses(definition.body) for a in contiguous_axes(each)
        )
        outermost = (each for each in definition.body if isinstance(each, Loop))
        self._nests = [
            [
                s
                for inner in walk([loop])
                if isinstance(inner, Loop)
                for s in inner.spans
                if s.size is None
            ]
            for loop in outermost
        ]

    def for_device(self) -> Iterator[Choice]:
        return self._for_products() if self.products else self._for_streams()

    def for_interpreter(self) -> Choice:
        """The interpreter takes about as long for a large block as for a small one."""
        sizes = self._spread(_INTERPRETED_ELEMENTS, across=256)
        for loop, steps in self._points_with_rows().items():
            if steps > loop.spans[-1].hint:
                sizes |= dict.fromkeys(loop.spans, 1)
        return self._tile(sizes), Knobs(
            warps=32, depth=256, unroll=64, softmax_block=64 * self._has_softmax
        )

    def _tile(self, sizes: dict[Span, int]) -> tuple[int, ...]:
        return tuple(sizes[span] for span in self._spans)

    # Kernels without matrix products

    def _for_streams(self) -> Iterator[Choice]:
        warp = self._plan.target.warp_size
        if any(self._diverges(loop) for loop in self._loops):
            # Lanes wait for each other in loops, and a single warp's vote needs no barrier.
            for warps, points in ((1, 1), (1, 2), (1, 4), (4, 1)):
                sizes = self._spread(warps * points * warp, across=1, whole_rows=False)
                yield self._tile(sizes), Knobs(warps)
            if rows := self._points_with_rows():
                sizes |= {span: 1 for loop in rows for span in loop.spans}
                yield from ((self._tile(sizes), Knobs(warps)) for warps in (2, 4, 8))
            return
        tiles = [self._spread(n, across) for n in _GROUP_ELEMENTS for across in (1, 8, 32)]
        tiles += [
            self._spread(n, across, whole_rows=False) for n in (8, 32, 128) for across in (1, 32)
        ]
        for sizes in tiles:
            elements = self._largest(sizes)
            for each in (2, 4, 8, 32):
                warps = min(max(elements // (each * warp), 1), _MOST_THREADS // warp)
                yield self._tile(sizes), Knobs(warps if elements <= 32768 else min(warps, 8))
            if elements > 4096:
                yield self._tile(sizes), Knobs(4)
        if self._has_short_sums:
            for elements, across in combinations((32, 64, 512, 1024), (1, 8)):
                sizes = self._spread(elements, across, whole_rows=False)
                yield self._tile(sizes), Knobs(serial=1, unroll=32)

    def _diverges(self, loop: Loop) -> bool:
        inner = (each for each in walk(loop.body) if isinstance(each, Loop))
        return loop.kind == "points" and any(each.kind != "if" for each in inner)

    def _points_with_rows(self) -> dict[Loop, int]:
        """Those that a group may take one at a time, with an inner loop's steps side by side."""
        return {
            loop: inner.spans[0].hint
            for loop in self._loops
            for inner in walk(loop.body)
            if loop.kind == "points" and isinstance(inner, Loop) and runs_in_lanes(inner)
        }

    def _largest(self, sizes: dict[Span, int]) -> int:
        """The elements of the largest block, if nothing is rolled."""
        chosen = {span.axis: size for span, size in sizes.items()}
        lanes = [sizes.get(loop.spans[-1], 1) for loop in self._loops if loop.kind == "points"]
        volumes = (
            math.prod(chosen.get(axis) or block_size(axis) for axis in (*value.axes, *value.over))
            for value in self._values
        )
        return max(volumes, default=1) * max(lanes, default=1)

    def _spread(self, elements: int, across: int, *, whole_rows: bool = True) -> dict[Span, int]:
        """Tiles of about so many elements, `across` of them along the second best axis.

        With `whole_rows`, the axes that a tile takes whole count towards them.
        """
        sizes: dict[Span, int] = {}
        for nest in self._nests:
            axes = {span.axis for span in nest}
            users = (value for value in self._values if not axes.isdisjoint(value.axes))
            row = max((self._row(value, axes) for value in users), default=1) if whole_rows else 1
            room = max(elements // row, 1)
            best_first = sorted(nest, key=lambda span: self._contiguity[span.axis])[::-1]
            reserved = min(across, room, power_at_least(best_first[1].hint)) if len(nest) > 1 else 1
            for span in best_first:
                sizes[span] = min(max(room // reserved, 1), power_at_least(span.hint))
                room, reserved = room // sizes[span], 1
        for loop in self._loops:
            if loop.kind == "points":  # Only the last span's points lie side by side.
                sizes.update(dict.fromkeys(loop.spans[:-1], 1))
        return sizes

    def _row(self, value: Value, tiled: set[Axis]) -> int:
        return math.prod(block_size(a) for a in (*value.axes, *value.over) if a not in tiled)

    # Matrix products

    def _for_products(self) -> Iterator[Choice]:
        target, dtype = self._plan.target, self.products[0].left.dtype
        on_tensor_cores = is_half(dtype) or (dtype == FLOAT32 and self._plan.uses_tf32)
        depths = (64, 128) if is_half(dtype) else (32,) if on_tensor_cores else (16, 32)
        shapes = _TENSOR_TILES if on_tensor_cores else _VECTOR_TILES
        for (rows, columns), depth in combinations(shapes, depths):
            sizes = self._product_sizes(rows, columns, depth)
            warps = [8] if rows * columns > 16384 else [4, 8] if rows >= 128 else [4]
            stages = {target.most_stages, max(target.most_stages - 1, 2)}
            for count, deep in combinations(warps, sorted(stages)):
                yield (
                    self._tile(sizes),
                    Knobs(count, deep, depth, softmax_block=columns * self._has_softmax),
                )

    def _product_sizes(self, rows: int, columns: int, depth: int) -> dict[Span, int]:
        sizes = self._spread(1024, across=1)
        for product in self.products:
            sizes.update(self._side(product.batch, 1))
            sizes.update(self._side(product.rows, rows))
            sizes.update(self._side(product.columns, columns))
        for product in self.products:
            sizes.update(self._side(product.inner, depth))
        return sizes

    def _side(self, axes: Sequence[Axis], size: int) -> Iterator[tuple[Span, int]]:
        for span in reversed([span for span in self._spans if span.axis in axes]):
            taken = min(size, power_at_least(span.hint))
            size //= taken
            yield span, taken
