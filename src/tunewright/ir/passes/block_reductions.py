"""Cuts long reductions into a loop over blocks with an accumulator, so that a block fits a cache.

It touches only reductions whose terms can be computed block by block from arrays that the kernel
never writes. It leaves dead values behind.
"""

from __future__ import annotations

from tunewright.ir.analysis import ancestors, element_stride, reduction_name, written_arrays
from tunewright.ir.liberties import BLOCKS, allows
from tunewright.ir.nodes import Array, Axis, Definition, Value, walk
from tunewright.ir.ops import REDUCTIONS
from tunewright.ir.rewriter import Rewriter

_SHORT_BLOCK = 16


def block_reductions(definition: Definition, size: int) -> Definition:
    return _Blocker(definition, size).run()


def blockable_reductions(definition: Definition) -> list[Value]:
    written = written_arrays(definition.body)
    values = (statement for statement in walk(definition.body) if isinstance(statement, Value))
    return [value for value in values if value.over and _can_block(value, written)]


def blocked_axis(reduction: Value) -> Axis:
    return max(reduction.over, key=lambda axis: axis.hint)


def blocked_terms(reduction: Value) -> list[Value]:
    axis = blocked_axis(reduction)
    found = ancestors(reduction.operands, lambda value: axis in value.axes)
    return [value for value in found if axis in value.axes]


def _can_block(reduction: Value, written: set[Array]) -> bool:
    name = reduction_name(reduction)
    if REDUCTIONS[name].locates or not allows(BLOCKS, reduction.dtype, name):
        return False
    return not any(
        term.over
        or term.op in ("bound", "scan", "rename")
        or (term.op == "load" and term.attribute in written)
        for term in blocked_terms(reduction)
    )


def _runs_along_memory(reduction: Value) -> bool:
    """Then it is read in long runs already, which short blocks would cut up."""
    axis = blocked_axis(reduction)
    loads = (term for term in blocked_terms(reduction) if term.op == "load")
    return all(element_stride(load.attribute, load.indices, axis) == 1 for load in loads)


class _Blocker(Rewriter):
    def __init__(self, definition: Definition, size: int) -> None:
        super().__init__(definition)
        self._size = size
        long = {r for r in blockable_reductions(definition) if blocked_axis(r).hint > size}
        across_rows = {r for r in long if not _runs_along_memory(r)}
        self._chosen = across_rows if across_rows and size <= _SHORT_BLOCK else long

    def value(self, value: Value) -> Value:
        if value not in self._chosen:
            return super().value(value)
        build, reduction = self.builder, REDUCTIONS[reduction_name(value)]
        identity = build.constant(reduction.identity(value.dtype), value.dtype)
        total = build.broadcast(identity, self.new_axes(value.axes))
        zero, length = build.constant(0), self.new(blocked_axis(value).length)
        if self._size > _SHORT_BLOCK:
            return self._accumulate(value, total, zero, length, self._size)
        # Short blocks get a fixed length, so that they can be unrolled; the rest go one by one.
        whole = build.pointwise(
            "subtract", length, build.pointwise("remainder", length, self._size)
        )
        total = self._accumulate(value, total, zero, whole, self._size, exact=True)
        return self._accumulate(value, total, whole, length, 1)

    def _accumulate(
        self, value: Value, initial: Value, begin: Value, end: Value, size: int, exact: bool = False
    ) -> Value:
        build, axis = self.builder, blocked_axis(value)
        total = build.carry(initial)
        span = build.span(axis.name, begin, end, axis.hint if size > 1 else 1, size, exact=exact)
        values, axes = dict(self.values), dict(self.axes)
        self.axes[axis] = span.axis
        with build.loop([span], [total]):
            for term in blocked_terms(value):
                counts = term.op == "iota"
                self.values[term] = build.coordinates(span) if counts else super().value(term)
            combine = REDUCTIONS[reduction_name(value)].combine
            total.following = build.pointwise(combine, total.current, super().value(value))
        self.values, self.axes = values, axes
        return total.final
