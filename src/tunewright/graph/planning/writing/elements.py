"""Writes the IR that computes a group's members, at the step that its loops have reached."""

from __future__ import annotations

import math
from collections.abc import Mapping, Reversible
from typing import NamedTuple

from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.planning.fusing.domain import Domain
from tunewright.graph.planning.fusing.groups import Member, operands_of
from tunewright.graph.planning.fusing.indexing import (
    Dim,
    Index,
    Linear,
    Lookup,
    current,
    leaves_of,
    lookups_in,
)
from tunewright.graph.planning.writing.parameters import Parameters, Place
from tunewright.graph.planning.writing.ranges import is_within, value_range
from tunewright.graph.planning.writing.scans import continued, scanned_dim
from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import INT32, INT64, UINT64
from tunewright.ir.nodes import Axis, Carry, Fail, Value
from tunewright.ir.ops import POINTWISE, REDUCTIONS

Element = tuple[Node, Index]


class Contents(NamedTuple):
    """What a kernel is written from."""

    members: Mapping[Element, Member]
    reads: Mapping[Element, Place]
    domain: Domain
    parameters: Parameters
    builder: Builder


class Step(NamedTuple):
    """Where a variable stands: at a start, along an axis, or along an axis from a start."""

    start: Value | None
    axis: Axis | None


class Elements:
    def __init__(self, contents: Contents, steps: Mapping[Dim, Step], checks: bool = True) -> None:
        self._members, self._reads, self._domain, self._parameters, self._build = contents
        self._steps = steps
        self._checks = checks
        self.values: dict[Element, Value] = {}
        self.carries: Mapping[Member, Carry] = {}
        """For the scans that are taken in strips."""

    def compute(self, wanted: Reversible[Element]) -> None:
        """Operands first, without recursion, since chains can be thousands long."""
        pending: list[tuple[Element, list[Element] | None]] = []
        pending += [(element, None) for element in reversed(wanted)]
        while pending:
            element, operands = pending.pop()
            if element in self.values:
                continue
            if operands is None:
                operands = [] if element in self._reads else operands_of(self._members[element])
                looked_up = [(each.node, current(each.index)) for each in lookups_in(element[1])]
                pending.append((element, operands))
                pending += [(each, None) for each in (*looked_up, *operands)][::-1]
            elif place := self._reads.get(element):
                array = self._parameters.array(place)
                self.values[element] = self._build.load(array, self.indices(place))
            else:
                values = [self.values[operand] for operand in operands]
                self.values[element] = self._computed(self._members[element], values)

    def indices(self, place: Place, chunk: Value | None = None) -> list[Value]:
        cut, rows = place.chunked or (None, 1)
        if cut and not chunk and (start := self._steps[cut].start):
            chunk = self._build.pointwise("floor_divide", start, rows)
        dims = self._domain.dims_of(place.address)
        return [chunk if chunk and dim is cut else self.coordinate(dim) for dim in dims]

    def coordinate(self, dim: Dim) -> Value:
        if dim not in self._steps:
            assert isinstance(dim, Lookup)
            return self._looked_up(dim)
        start, axis = self._steps[dim]
        along = self._build.iota(axis) if axis else self._build.constant(0)
        return self._build.pointwise("add", start, along) if start else along

    def _looked_up(self, lookup: Lookup) -> Value:
        build, value = self._build, self.values[lookup.node, current(lookup.index)]
        read = {node for node, _ in self._reads}
        parts = (
            operand for part in topological_order([lookup.node], read) for operand in part.operands
        )
        from_memory = lookup.node in read or not read.isdisjoint(parts)
        if not from_memory or is_within(lookup.node, lookup.extent, read):
            return value
        # A device runs on after a kernel has failed, which may have left anything in memory.
        last = build.pointwise("subtract", self._parameters.length(lookup), 1)
        clamped = build.pointwise("minimum", build.cast(value, UINT64), build.cast(last, UINT64))
        return build.cast(clamped, INT64)

    def _computed(self, member: Member, operands: list[Value]) -> Value:
        build, node = self._build, member.node
        match node.op:
            case "constant" | "number":
                return self._parameters.number(node)
            case "iota":
                return self._counted(member, current(member.position)[0])
            case "cast":
                # Few processors turn a vector of 64-bit integers into floats.
                (source,), value = node.operands, operands[0]
                if source.dtype == INT64 and node.dtype.kind == "f" and _fits_32_bits(source):
                    value = build.cast(value, INT32)
                return build.cast(value, node.dtype)
            case "position":
                return self._position(node, operands[0])
            case "scan":
                return self._scan(member, operands[0])
            case "reduce" | "partial":
                return self._reduced(member, operands)
        return build.pointwise(node.op, *operands) if node.op in POINTWISE else operands[0]

    def _counted(self, member: Member, linear: Linear) -> Value:
        build, count = self._build, self._parameters.count
        total = count((member, None), "first", linear.offset)
        for dim in self._domain.dims_of(linear):
            weight = count((member, dim), "step", dict(linear.terms)[dim])
            term = build.pointwise("multiply", self.coordinate(dim), weight)
            total = build.pointwise("add", total, term)
        return total

    def _position(self, node: Node, index: Value) -> Value:
        build, (extent, axis) = self._build, node.attribute
        size = self._parameters.count(node, "extent", extent)
        position = index
        if value_range(node.operands[0])[0] < 0:
            shift = build.pointwise("where", build.pointwise("less", index, 0), size, 0)
            position = build.pointwise("add", index, shift)
        if not self._checks:
            return position
        # As an unsigned number, an index that is too low is larger than any other.
        lifted, limit = (build.cast(build.pointwise("add", v, size), UINT64) for v in (index, size))
        outside = build.pointwise("greater_equal", lifted, limit)
        with build.loop(kind="if", condition=build.reduce("bitwise_or", outside, outside.axes)):
            culprits = build.pointwise("where", outside, index, -(2**63))
            culprit = build.reduce("maximum", culprits, culprits.axes)
            texts = "index ", f" is out of bounds for axis {int(axis)} with size ", ""
            build.effect(Fail("bounds", texts, (culprit, size)))
        return position

    def _scan(self, member: Member, terms: Value) -> Value:
        name, dim = member.node.attribute[0], scanned_dim(member)
        if carry := self.carries.get(member):
            return continued(self._build, name, terms, carry, self._steps[dim].axis)
        return self._build.scan(name, terms, self._axis(dim))

    def _axis(self, dim: Dim) -> Axis:
        axis = self._steps[dim].axis
        assert axis is not None
        return axis

    def _reduced(self, member: Member, operands: list[Value]) -> Value:
        build, name = self._build, member.node.attribute[0]
        dims = self._domain.remaining(leaves_of(filter(None, member.over)))
        over = [self._axis(dim) for dim in dims]
        terms = math.prod(self._domain.extents[dim] for dim in dims)
        self._parameters.reach = max(self._parameters.reach, terms)
        if over and len(operands) == 2:
            return build.dot(operands[0], operands[1], over)
        if over:
            return build.reduce(name, operands[0], over)
        if REDUCTIONS[name].locates:
            return build.constant(0, INT64)
        term = build.pointwise("multiply", *operands) if len(operands) == 2 else operands[0]
        # A sum starts from zero, so that even a lone -0.0 gives 0.0.
        return build.pointwise("add", term, 0) if name == "add" else term


def _fits_32_bits(node: Node) -> bool:
    return max(map(abs, value_range(node))) < 2**31
