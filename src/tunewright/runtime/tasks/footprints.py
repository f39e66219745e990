"""Cuts a launch into parts, and bounds the bytes that each reads and writes."""

from __future__ import annotations

import json
import math
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from tunewright.backends.arrays import byte_span
from tunewright.backends.cpu.backend import CpuBackend
from tunewright.backends.cpu.groups import Dimension, Tiles, cut, dimensions_of
from tunewright.ir.analysis import power_at_most, volume
from tunewright.ir.nodes import Array, Block, Fail, Loop, Span, Statement, Store, Value, walk
from tunewright.runtime.kernel import Kernel
from tunewright.runtime.program import KernelCall, View
from tunewright.runtime.tasks.intervals import Algebra, Bounds
from tunewright.support.store import open_store

_SHORTEST_PART_NS = 8000
_MOST_PARTS_A_THREAD = 16
_CHEAP_ELEMENTS = 4096
"""Every part repeats what stands outside the parallel loop, so no value there may be larger."""


class Touch(NamedTuple):
    argument: int
    low: int
    high: int
    """Bytes from the view's first element. It may leave gaps between them."""
    writes: bool


class Part(NamedTuple):
    groups: range | None
    """None for the whole launch, whose parallel loops are then shared as threads fall idle."""
    touches: tuple[Touch, ...]


class Footprint(NamedTuple):
    parts: tuple[Part, ...]
    may_fail: bool
    may_stray: bool
    """It has an unchecked index, which only an earlier kernel's check may keep in range."""


class Footprints:
    """Launches of one kernel on equal layouts are analysed once."""

    def __init__(self, most_parts: int) -> None:
        self._most_parts = most_parts
        self._kernels: dict[Hashable, _Analysis] = {}
        self._found: dict[Hashable, Footprint] = {}

    def of(self, call: KernelCall) -> Footprint:
        code = call.kernel, call.candidate.options
        if (analysis := self._kernels.get(code)) is None:
            analysis = self._kernels[code] = _Analysis(call)
        key = analysis, *(a[3:] if type(a) is View else _integer(a) for a in call.arguments)
        if key not in self._found:
            self._found[key] = analysis.footprint(call.arguments, self._part_count(call))
        return self._found[key]

    def _part_count(self, call: KernelCall) -> int:
        """Several for each thread, so that one that is held up can be relieved."""
        threads = call.candidate.geometry.threads
        room = min(_MOST_PARTS_A_THREAD, self._most_parts // threads)
        each = min(room, int(call.candidate.score // _SHORTEST_PART_NS))
        # Powers of two let the parts of neighbouring launches line up.
        return threads * power_at_most(each) if threads > 1 else 1


def _integer(argument: Any) -> int | None:
    return int(argument) if isinstance(argument, np.integer | np.bool_) else None


def _array_of(statement: Statement) -> Array | None:
    if isinstance(statement, Value) and statement.op == "load":
        return cast(Array, statement.attribute)
    return statement.array if isinstance(statement, Store) else None


class _Analysis:
    def __init__(self, call: KernelCall) -> None:
        self._call, definition = call, call.kernel.definition
        self._parameters, self._body = definition.parameters, definition.body
        self._algebra = Algebra(definition)
        self._accesses: dict[tuple[Array, tuple[Value, ...], bool], bool] = {}
        """With each, whether nothing vouches for its indices."""
        for each in walk(self._body):
            if isinstance(each, Value | Store) and (array := _array_of(each)):
                key = array, each.indices, isinstance(each, Store)
                self._accesses[key] = self._accesses.get(key, False) or bool(each.site)

    def footprint(self, arguments: Sequence[Any], count: int) -> Footprint:
        known: dict[Value, int] = {}
        views: dict[Array, tuple[int, View]] = {}
        for position, (parameter, given) in enumerate(
            zip(self._parameters, arguments, strict=True)
        ):
            if isinstance(parameter, Array):
                views[parameter] = position, given
                pairs = zip(parameter.shape, given.shape, strict=True)
                known.update({extent: n for extent, n in pairs if extent.op == "extent"})
            elif (number := _integer(given)) is not None:
                known[parameter] = number
        whole = Bounds(self._algebra, known, {})
        parts = [
            Part(groups, self._touches(Bounds(self._algebra, known, covered), views))
            for groups, covered in (self._shares(whole, count) if count > 1 else ())
        ]
        is_checked = self._call.kernel.mode != "unchecked"
        may_escape = any(
            not 0 <= whole.of(index)[0] <= whole.of(index)[1] < extent
            for (array, indices, _), is_doubtful in self._accesses.items()
            for index, extent in zip(indices, views[array][1].shape, strict=True)
            if is_doubtful
        )
        return Footprint(
            tuple(parts) or (Part(None, self._touches(whole, views)),),
            (may_escape and is_checked) or _may_reach_failure(self._body, whole),
            may_escape and not is_checked,
        )

    def _touches(self, bounds: Bounds, views: dict[Array, tuple[int, View]]) -> tuple[Touch, ...]:
        hulls: dict[tuple[int, bool], tuple[int, int]] = {}
        for array, indices, writes in self._accesses:
            position, view = views[array]
            ends = zip(map(bounds.of, indices), view.shape, strict=True)
            box = [range(max(least, 0), min(most + 1, extent)) for (least, most), extent in ends]
            if all(box):
                corner = sum(side.start * s for side, s in zip(box, view.strides, strict=True))
                low, high = byte_span(tuple(map(len, box)), view.strides, view.dtype.itemsize)
                low, high = low + corner, high + corner
                before = hulls.get((position, writes), (low, high))
                hulls[position, writes] = min(low, before[0]), max(high, before[1])
        return tuple(Touch(position, *hull, writes) for (position, writes), hull in hulls.items())

    def _shares(self, bounds: Bounds, count: int) -> Iterator[tuple[range, dict[Span, range]]]:
        """Runs of groups, each with the stretch of every span that holds them."""
        if (loop := self._only_loop) is None:
            return
        limits = [(bounds.of(span.begin), bounds.of(span.end)) for span in loop.spans]
        if any(least != most for pair in limits for least, most in pair):
            return
        spans = [range(begin[0], end[0]) for begin, end in limits]
        lengths = [max(span.stop - span.start, 0) for span in spans]
        cuts = cut(self._dimensions, lengths, self._call.candidate.geometry.threads)
        groups = math.prod(each.number for each in cuts)
        if len(cuts) != len(spans) or (count := min(count, groups)) < 2:
            return
        for first, end in pairwise(groups * n // count for n in range(count + 1)):
            covered = _stretches(cuts, groups, first, end - 1)
            yield range(first, end), {loop.spans[n]: spans[n][part] for n, part in covered}

    @cached_property
    def _only_loop(self) -> Loop | None:
        """The parallel loop, if the rest of the kernel can be repeated to no effect."""
        loop = next((s for s in self._body if isinstance(s, Loop) and s.parallel), None)
        written = {array for array, _, writes in self._accesses if writes}
        for each in walk([statement for statement in self._body if statement is not loop]):
            if _array_of(each) in written or (isinstance(each, Loop) and each.kind != "if"):
                return None
            if isinstance(each, Value) and volume([*each.axes, *each.over]) > _CHEAP_ELEMENTS:
                return None
        return loop

    @cached_property
    def _dimensions(self) -> list[Dimension]:
        """Finding them takes a good part of a compilation, so they are stored."""
        kernel: Kernel = self._call.kernel
        backend, options = cast(CpuBackend, self._call.backend), self._call.candidate.options
        store, key = open_store("kernels"), f"{kernel.request(backend, options).id}-dimensions"
        if (stored := store.get(key)) is not None:
            return [Dimension(*each) for each in json.loads(stored)]
        found = dimensions_of(kernel.definition, options, kernel.mode, backend.instructions)
        store.put(key, json.dumps(found).encode())
        return found


def _stretches(
    cuts: Sequence[Tiles], groups: int, first: int, last: int
) -> Iterator[tuple[int, slice]]:
    """Inside the slowest span along which the groups differ, they may lie anywhere."""
    for span, number, size in cuts:
        groups //= number
        (low, first), (high, last) = divmod(first, groups), divmod(last, groups)
        yield span, slice(low * size, (high + 1) * size)
        if low != high:
            return


def _may_reach_failure(block: Block, bounds: Bounds) -> bool:
    def is_skipped(loop: Loop) -> bool:
        return loop.kind == "if" and loop.condition is not None and not bounds.of(loop.condition)[1]

    loops = (each for each in block if isinstance(each, Loop))
    return any(isinstance(each, Fail) for each in block) or any(
        _may_reach_failure(loop.body, bounds) and not is_skipped(loop) for loop in loops
    )
