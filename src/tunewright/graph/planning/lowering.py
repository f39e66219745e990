"""Writes a fused group as a kernel, with the arguments that launch it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tunewright.backends.records import AddressType
from tunewright.graph.nodes import Node
from tunewright.graph.planning.domain import Domain
from tunewright.graph.planning.fusion import operand_index
from tunewright.graph.planning.groups import Group, Member
from tunewright.graph.planning.indexing import (
    Dim,
    Index,
    Linear,
    address,
    combine,
    current,
    flat_position,
    leaves_of,
)
from tunewright.graph.planning.layout import Strides
from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import INT64, DType
from tunewright.ir.nodes import Array, Axis, Span, Value
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.runtime.kernel import INT32_LIMIT, Kernel
from tunewright.runtime.program import Number, View
from tunewright.runtime.size_classes import fixed_stride

_AXIS_NAMES = "ijklmn"


class Storage(NamedTuple):
    slot: int
    strides: Strides


class Memory(NamedTuple):
    """Where the plan keeps things."""

    stored: Mapping[Node, Storage]
    flat_reads: set[Node]
    names: Mapping[int, str]


class _Place(NamedTuple):
    slot: int
    dtype: DType
    address: Linear


def lower(group: Group, memory: Memory, name: str) -> tuple[Kernel, tuple[Any, ...]]:
    lowering = _Lowering(group, memory, name)
    lowering.write()
    address_type: AddressType = "int32" if lowering.reach < INT32_LIMIT else "int64"
    return Kernel(lowering.builder.finish(), address_type), tuple(lowering.arguments)


class _Lowering:
    def __init__(self, group: Group, memory: Memory, name: str) -> None:
        self._group = group
        self._memory = memory
        self.builder = Builder(name)
        self.arguments: list[Any] = []
        self.reach = 0
        """The largest byte offset, or position in a reduction."""
        self._members = {(m.node, current(m.position)): m for m in reversed(group.members)}
        self._reads = self._find_reads()
        self._writes = [self._place(m.node, m.position) for m in group.outputs]
        places = [*self._reads.values(), *self._writes]
        self._domain = Domain(group, [place.address for place in places])
        self._lengths: dict[Dim, Value] = {}
        self._axes: dict[Dim, Axis] = {}
        self._spans: dict[Dim, Span] = {}
        self._arrays: dict[_Place, Array] = {}
        self._scalars: dict[Any, Value] = {}
        self._values: dict[tuple[Node, Index], Value] = {}

    def _place(self, node: Node, index: Index) -> _Place:
        if node.op == "memory":
            slot, offset, strides = node.attribute
            return _Place(slot, node.dtype, address(index, strides, offset))
        if node in self._memory.flat_reads:
            flat = combine([(flat_position(node, index), node.dtype.itemsize)])
            return _Place(self._memory.stored[node.operands[0]].slot, node.dtype, flat)
        slot, strides = self._memory.stored[node]
        return _Place(slot, node.dtype, address(index, strides))

    def _find_reads(self) -> dict[tuple[Node, Index], _Place]:
        reads = {}
        for key, member in self._members.items():
            if member.node.op == "memory" or member.node in self._memory.flat_reads:
                reads[key] = self._place(*key)
                continue
            for operand in member.node.operands:
                wanted = operand, operand_index(member)
                if wanted not in self._members:
                    reads[wanted] = self._place(*wanted)
        return reads

    def write(self) -> None:
        build, dims = self.builder, self._domain.remaining(self._group.dims)
        for dim in dict.fromkeys([*dims, *self._domain.extents]):
            self._declare(dim)
        with build.loop(list(self._spans.values()), kind="parallel"):
            for key, place in self._reads.items():
                self._values[key] = build.load(self._array(place), self._indices(place))
            for key, member in self._members.items():
                if key not in self._values:
                    self._values[key] = self._compute(member)
            for output, place in zip(self._group.outputs, self._writes, strict=True):
                value = self._values[output.node, current(output.position)]
                array, indices = (
                    self._array(place, written=True),
                    self._indices(place, written=True),
                )
                build.store(array, indices, value)

    def _declare(self, dim: Dim) -> None:
        build, domain, count = self.builder, self._domain, len(self._axes)
        name = _AXIS_NAMES[count] if count < len(_AXIS_NAMES) else f"i{count}"
        extent, static = domain.extents[dim], domain.is_static(dim)
        length = (
            build.constant(extent) if static else self._scalar(f"size_{name}", np.int64(extent))
        )
        self._lengths[dim] = length
        if not dim.parallel:
            self._axes[dim] = Axis(name, length, domain.hint(dim), length.known)
            return
        size = extent if static else None
        if self._group.chunked and dim is self._group.chunked[0]:
            size = self._group.chunked[1]
        elif static and any(dim in leaves_of(product.batch) for product in self._group.products):
            size = 1  # Side by side, several products would not fit in the registers.
        self._spans[dim] = build.span(name, build.constant(0), length, domain.hint(dim), size)
        self._axes[dim] = self._spans[dim].axis

    def _scalar(self, name: str, argument: Number | np.generic) -> Value:
        self.arguments.append(argument)
        return self.builder.scalar(name, argument.dtype)

    def _chunks(self, dim: Dim, written: bool) -> int | None:
        """The chunks' length, if a written array has one element for each chunk of the variable."""
        chunked = self._group.chunked
        return chunked[1] if written and chunked and dim is chunked[0] else None

    def _array(self, place: _Place, *, written: bool = False) -> Array:
        if place in self._arrays:
            return self._arrays[place]
        dims, item = self._domain.dims_of(place.address), place.dtype.itemsize
        strides = [dict(place.address.terms)[dim] for dim in dims]
        shape = [-(-self._domain.extents[d] // (self._chunks(d, written) or 1)) for d in dims]
        hints = [-(-self._domain.hint(d) // (self._chunks(d, written) or 1)) for d in dims]
        self.reach = max(self.reach, sum(abs(s) * n for s, n in zip(strides, shape, strict=True)))
        rows = [self._domain.extents[dim] for dim in dims if self._domain.is_static(dim)]
        fixed = [fixed_stride(stride, item, rows) for stride in strides]
        extents = [None if self._chunks(dim, written) else self._lengths[dim] for dim in dims]
        view = View(place.slot, place.dtype, place.address.offset, tuple(shape), tuple(strides))
        self.arguments.append(view)
        name, size = self._memory.names[place.slot], math.prod(hints) * item
        self._arrays[place] = self.builder.array(name, place.dtype, fixed, size, extents)
        return self._arrays[place]

    def _indices(self, place: _Place, *, written: bool = False) -> list[Value]:
        build, indices = self.builder, []
        for dim in self._domain.dims_of(place.address):
            if rows := self._chunks(dim, written):
                indices.append(build.pointwise("floor_divide", self._spans[dim].start, rows))
            elif dim in self._spans:
                indices.append(build.coordinates(self._spans[dim]))
            else:
                indices.append(build.iota(self._axes[dim]))
        return indices

    def _compute(self, member: Member) -> Value:
        build, node = self.builder, member.node
        if node.op in ("constant", "number"):
            return self._number(node)
        operands = [self._values[operand, operand_index(member)] for operand in node.operands]
        if node.op in POINTWISE:
            return build.pointwise(node.op, *operands)
        if node.op == "cast":
            return build.cast(operands[0], node.dtype)
        if node.op not in ("reduce", "partial"):
            return operands[0]
        dims = self._domain.remaining(leaves_of(filter(None, member.over)))
        over = [self._axes[dim] for dim in dims]
        self.reach = max(self.reach, math.prod(self._domain.extents[dim] for dim in dims))
        name = node.attribute[0]
        if over and len(operands) == 2:
            return build.dot(operands[0], operands[1], over)
        if over:
            return build.reduce(name, operands[0], over)
        if REDUCTIONS[name].locates:
            return build.constant(0, INT64)
        term = build.pointwise("multiply", *operands) if len(operands) == 2 else operands[0]
        # A sum starts from zero, so that even a lone -0.0 gives 0.0.
        return build.pointwise("add", term, 0) if name == "add" else term

    def _number(self, node: Node) -> Value:
        argument: Any = node.attribute
        if node.op == "number":
            argument = Number(node.attribute, node.dtype)
            key, name = argument, self._memory.names.get(node.attribute, "derived")
        elif node.dtype.kind != "f" or abs(argument) in (0, 1) or not np.isfinite(argument):
            return self.builder.constant(argument, node.dtype)
        else:
            # A float costs nothing as an argument, and then another value needs no new code.
            key, name = (node.dtype, argument.tobytes()), "constant"
        if key not in self._scalars:
            self._scalars[key] = self._scalar(name, argument)
        return self._scalars[key]
