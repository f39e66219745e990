"""Shares long reductions among several groups, where there are too few results to fill a GPU.

A first loop leaves each piece's result in a workspace, and the kernel's own loop joins those. No
atomics are used, so every run gives the same bits. Needs tile sizes.
"""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.ir.analysis import ancestors, is_fixed, reduction_name, volume, written_arrays
from tunewright.ir.nodes import Array, Axis, Definition, Loop, Span, Value
from tunewright.ir.passes.block_reductions import blockable_reductions, blocked_axis
from tunewright.ir.rewriter import Rewriter

_ALIGNMENT = 64
"""Pieces start at multiples of this, which keeps their loads as wide as the whole's."""
SHORTEST_PIECE = 256


def split_reductions(definition: Definition, pieces: int) -> tuple[Definition, list[Array]]:
    """It leaves dead values, and the workspaces' extents would pass for such."""
    splitter = _Splitter(definition, pieces)
    return splitter.run(), list(splitter.workspaces.values())


def splittable_reductions(definition: Definition) -> dict[Value, Loop | None]:
    """Each with the parallel loop that it stands in."""
    homes: dict[object, Loop | None] = dict.fromkeys(definition.body)
    for loop in definition.body:
        # A check or a branch in the loop could be what keeps the reduction's loads in range.
        if isinstance(loop, Loop) and loop.kind == "parallel" and _is_straight(loop):
            homes.update(dict.fromkeys(loop.body, loop))
    written = written_arrays(definition.body)

    def stands_alone(reduction: Value, spans: Sequence[Span]) -> bool:
        counters = {value for span in spans for value in (span.start, span.axis.length)}
        tiled, parts = {span.axis for span in spans}, _parts(reduction)
        return (
            all(is_fixed(bound) for span in spans for bound in (span.begin, span.end))
            and all(axis in tiled or is_fixed(axis.length) for part in parts for axis in part.axes)
            and not any(part.op == "bound" and part not in counters for part in parts)
            and not any(part.op == "load" and part.attribute in written for part in parts)
            and not any(part.over for part in parts)
        )

    found = {r: homes[r] for r in blockable_reductions(definition) if r in homes}
    return {
        reduction: loop
        for reduction, loop in found.items()
        if blocked_axis(reduction).hint >= 2 * SHORTEST_PIECE
        and stands_alone(reduction, loop.spans if loop else ())
    }


def _is_straight(loop: Loop) -> bool:
    return not any(isinstance(statement, Loop) for statement in loop.body)


def _parts(reduction: Value) -> list[Value]:
    return ancestors(reduction.operands, lambda _: True)


class _Splitter(Rewriter):
    def __init__(self, definition: Definition, pieces: int) -> None:
        super().__init__(definition)
        self.workspaces: dict[Value, Array] = {}
        self._pieces = pieces
        self._chosen = splittable_reductions(definition)

    def loop(self, loop: Loop) -> None:
        for reduction, home in self._chosen.items():
            if home is loop:
                self._reduce_pieces(reduction, loop.spans)
        super().loop(loop)

    def value(self, value: Value) -> Value:
        if value not in self._chosen:
            return super().value(value)
        build, loop = self.builder, self._chosen[value]
        if not loop:
            self._reduce_pieces(value, ())
        piece = Axis("piece", build.constant(self._pieces), self._pieces, self._pieces)
        place = self._place(value, loop.spans if loop else ())
        partial_results = build.load(self.workspaces[value], [build.iota(piece), *place])
        return build.reduce(reduction_name(value), partial_results, [piece])

    def _reduce_pieces(self, reduction: Value, spans: Sequence[Span]) -> None:
        build, axis, values, axes = self.builder, blocked_axis(reduction), self.values, self.axes
        self.values, self.axes = dict(values), {}
        lengths = [axis.length for part in _parts(reduction) for axis in part.axes]
        for part in ancestors(filter(is_fixed, lengths), lambda _: True):
            self._copy(part)
        workspace = self.workspaces[reduction] = self._workspace(reduction, spans)
        piece = build.span("piece", build.constant(0), workspace.shape[0], self._pieces, 1)
        with build.loop([piece, *map(self.span, spans)], kind="parallel"):
            whole = self.new(axis.length)
            each = build.pointwise(
                "multiply", self._count(whole, self._pieces * _ALIGNMENT), _ALIGNMENT
            )
            start = build.pointwise("multiply", piece.start, each)
            left = build.pointwise("maximum", build.pointwise("subtract", whole, start), 0)
            length = build.pointwise("minimum", left, each)
            own = self.axes[axis] = Axis(axis.name, length, max(axis.hint // self._pieces, 1))
            for part in _parts(reduction):
                if part.op == "iota" and part.axes == (axis,):
                    self.values[part] = build.pointwise("add", start, build.iota(own))
                else:
                    self._copy(part)
            place = [piece.start, *self._place(reduction, spans)]
            build.store(workspace, place, super().value(reduction))
        self.values, self.axes = values, axes

    def _copy(self, part: Value) -> None:
        if part.operands or part.op == "iota" or part.op == "load":
            self.values[part] = super().value(part)

    def _count(self, length: Value, size: int) -> Value:
        """The tiles of this size that cover the length."""
        build = self.builder
        return build.pointwise("floor_divide", build.pointwise("add", length, size - 1), size)

    def _workspace(self, reduction: Value, spans: Sequence[Span]) -> Array:
        build, shape = self.builder, [self.builder.constant(self._pieces)]
        elements = self._pieces * volume(self._whole_axes(reduction, spans))
        for span in spans:
            length = build.pointwise("subtract", self.new(span.end), self.new(span.begin))
            step = 1 if span.axis in reduction.axes else span.size or 1
            shape.append(self._count(build.pointwise("maximum", length, 0), step))
            elements *= max(span.hint // step, 1)
        shape += [self.new(axis.length) for axis in self._whole_axes(reduction, spans)]
        strides = (*[None] * (len(shape) - 1), 1)
        size = elements * reduction.dtype.itemsize
        return Array("pieces", reduction.dtype, strides, size, tuple(shape))

    def _whole_axes(self, reduction: Value, spans: Sequence[Span]) -> list[Axis]:
        return [axis for axis in reduction.axes if all(axis is not span.axis for span in spans)]

    def _place(self, reduction: Value, spans: Sequence[Span]) -> list[Value]:
        """Where the present tile's results lie within a piece's."""
        build, place = self.builder, []
        for span in spans:
            offset = build.pointwise("subtract", self.new(span.start), self.new(span.begin))
            if span.axis in reduction.axes:
                place.append(build.pointwise("add", offset, build.iota(self.axes[span.axis])))
            else:
                place.append(build.pointwise("floor_divide", offset, span.size or 1))
        whole = self.new_axes(tuple(self._whole_axes(reduction, spans)))
        return [*place, *map(build.iota, whole)]
