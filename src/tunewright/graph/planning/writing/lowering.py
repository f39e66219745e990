"""Writes a fused group as a kernel: its loops, and what they store."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tunewright.backends.records import AddressType
from tunewright.graph.nodes import Node
from tunewright.graph.planning.fusing.domain import Domain
from tunewright.graph.planning.fusing.groups import Group, Member, indexed_by, operands_of
from tunewright.graph.planning.fusing.indexing import (
    Dim,
    Index,
    Lookup,
    address,
    combine,
    current,
    flat_position,
    leaves_of,
    variable,
)
from tunewright.graph.planning.layout import Strides
from tunewright.graph.planning.writing.elements import Contents, Element, Elements, Step
from tunewright.graph.planning.writing.parameters import Parameters, Place
from tunewright.graph.planning.writing.scans import (
    carried_dims,
    scanned_dim,
    start_carry,
    strips_of,
)
from tunewright.graph.planning.writing.scatters import SCATTERS
from tunewright.ir.analysis import power_at_least
from tunewright.ir.builder import Builder
from tunewright.ir.nodes import Axis, Carry, Span, Value
from tunewright.ir.ops import REDUCTIONS
from tunewright.runtime.kernel import INT32_LIMIT, Kernel

if TYPE_CHECKING:
    from tunewright.graph.combiner import Operation

_AXIS_NAMES = "ijklmn"
_STRIP = 1024
"""Steps of a loop that runs in order which are taken as one tile, where they are independent."""


class Storage(NamedTuple):
    slot: int
    strides: Strides
    offset: int = 0
    """In bytes, from the first element of the slot's array."""


class Memory(NamedTuple):
    """Where the plan keeps things."""

    stored: Mapping[Node, Storage]
    flat_reads: set[Node]
    names: Mapping[int, str]


def lower(group: Group, memory: Memory, name: str) -> tuple[Kernel, tuple[Any, ...]]:
    lowering = _Lowering(group, memory, name)
    lowering.write()
    parameters = lowering.parameters
    address_type: AddressType = "int32" if parameters.reach < INT32_LIMIT else "int64"
    return Kernel(lowering.builder.finish(), address_type), tuple(parameters.arguments)


def _operation(build: Builder, operation: Operation, operands: list[Value]) -> Value:
    if operation.op == "constant":
        return build.constant(operation.number, operation.dtype)
    if operation.op == "cast":
        return build.cast(operands[0], operation.dtype)
    return build.pointwise(operation.op, *operands)


class _Lowering:
    def __init__(self, group: Group, memory: Memory, name: str) -> None:
        self._group = group
        self._memory = memory
        self.builder = Builder(name)
        self._members = {(m.node, current(m.position)): m for m in reversed(group.members)}
        reads = self._find_reads()
        self._writes = [self._written(output) for output in group.outputs]
        addresses = [place.address for place in (*reads.values(), *self._writes)]
        counted = [index[0] for node, index in self._members if node.op == "iota"]
        self._domain = Domain(group, [*addresses, *counted])
        self.parameters = Parameters(self.builder, self._domain, memory.names)
        self._contents = Contents(self._members, reads, self._domain, self.parameters, self.builder)
        dims = self._domain.remaining(group.dims)
        self._names = {
            dim: _AXIS_NAMES[n] if n < len(_AXIS_NAMES) else f"i{n}"
            for n, dim in enumerate(dict.fromkeys([*dims, *self._domain.variables]))
        }
        self._lengths = {d: self.parameters.length(d, f"size_{n}") for d, n in self._names.items()}
        self._steps: dict[Dim, Step] = {}

    def _place(self, node: Node, index: Index) -> Place:
        if node.op == "memory":
            slot, offset, strides = node.attribute
            return Place(slot, node.dtype, address(index, strides, offset))
        if node in self._memory.flat_reads:
            slot, _, offset = self._memory.stored[node.operands[0]]
            flat = combine([(flat_position(node, index), node.dtype.itemsize)], offset)
            return Place(slot, node.dtype, flat)
        slot, strides, offset = self._memory.stored[node]
        return Place(slot, node.dtype, address(index, strides, offset))

    def _written(self, output: Member) -> Place:
        node, chunked = output.node, self._group.chunked
        index = indexed_by(output) if node.op in SCATTERS else output.position
        if node.op == "tables" and chunked:
            index = (variable(chunked[0]), *index)
        place = self._place(node, index)
        return place._replace(chunked=chunked) if node.op in ("partial", "tables") else place

    def _find_reads(self) -> dict[Element, Place]:
        reads = {}
        for element, member in self._members.items():
            if member.node.op == "memory" or member.node in self._memory.flat_reads:
                reads[element] = self._place(*element)
                continue
            for operand in operands_of(member):
                if operand not in self._members:
                    reads[operand] = self._place(*operand)
        return reads

    def write(self) -> None:
        spans = [self._parallel_span(dim) for dim in self._names if dim.parallel]
        for dim, length in self._lengths.items():
            if not (dim.parallel or dim.in_order):
                axis = Axis(self._names[dim], length, self._domain.hint(dim), length.known)
                self._steps[dim] = Step(None, axis)
        if self._group.root.op == "tables":
            return self._write_tables()
        with self.builder.loop(spans, kind="parallel"):
            if self._group.root.op == "fold":
                self._fold_in_order()
            elif self._group.is_serial:
                self._scatter_in_order()
            elif strips := strips_of(self._group, self._domain):
                self._scan_in_strips(*strips)
            elif diagonal := self._group.diagonal:
                self._write_upper_tile(*diagonal)
            else:
                self._write_outputs(Elements(self._contents, self._steps))

    def _write_upper_tile(self, row: Dim, column: Dim) -> None:
        """Columns are counted from the diagonal, which leaves the last tiles of a row empty."""
        build, width = self.builder, self._group.diagonal[column]
        top, left = self._steps[row].start, self._steps[column].start
        assert top and left
        begin = build.pointwise("add", top, left)
        end = build.pointwise("add", begin, width)
        end = build.pointwise("minimum", end, self._lengths[column])
        span = build.span(self._names[column], begin, end, width, width)
        with self._in_order({column: span}) as steps:
            self._write_outputs(Elements(self._contents, steps))

    def _parallel_span(self, dim: Dim) -> Span:
        group, static = self._group, self._domain.is_static(dim)
        size = self._domain.extents[dim] if static else None
        if group.chunked and dim is group.chunked[0]:
            size = group.chunked[1]
        elif dim in group.fold_tiles:
            size = group.fold_tiles[dim]
        elif dim in group.diagonal:
            size = group.diagonal[dim]
        elif static and any(dim in leaves_of(product.batch) for product in group.products):
            size = 1  # Side by side, several products would not fit in the registers.
        elif static and group.products and dim in [d for d in self._names if d.parallel][:-3]:
            size = 1  # So far out, it is of no use to a register tile, and threads can share it.
        span = self._span(dim, size)
        self._steps[dim] = Step(span.start, span.axis)
        return span

    def _span(self, dim: Dim, size: int | None) -> Span:
        build = self.builder
        hint = self._domain.hint(dim)
        return build.span(self._names[dim], build.constant(0), self._lengths[dim], hint, size)

    def _write_outputs(self, elements: Elements, table: Value | None = None) -> None:
        elements.compute(self._members)
        for output, place in zip(self._group.outputs, self._writes, strict=True):
            node, value = output.node, elements.values[output.node, current(output.position)]
            array, indices = self.parameters.array(place), elements.indices(place, table)
            combine = node.attribute[0] if node.op == "tables" else node.attribute
            if node.op in SCATTERS and combine:
                value = self.builder.pointwise(combine, self.builder.load(array, indices), value)
            self.builder.store(array, indices, value)

    # Loops that run in order

    @contextmanager
    def _in_order(
        self, spans: Mapping[Dim, Span], carries: Sequence[Carry] = ()
    ) -> Iterator[dict[Dim, Step]]:
        with self.builder.loop(list(spans.values()), carries):
            own = {d: Step(s.start, s.axis if s.size != 1 else None) for d, s in spans.items()}
            yield {**self._steps, **own}

    def _scan_in_strips(self, dim: Dim, length: int) -> None:
        carries = {}
        for member in self._members.values():
            if member.node.op == "scan" and scanned_dim(member) is dim:
                across = carried_dims(member)
                axes = [axis for d, (_, axis) in self._steps.items() if axis and d in across]
                carries[member] = start_carry(self.builder, member, axes)
        with self._in_order({dim: self._span(dim, length)}, list(carries.values())) as steps:
            elements = Elements(self._contents, steps)
            elements.carries = carries
            self._write_outputs(elements)

    def _fold_in_order(self) -> None:
        """It starts from the first term, and so needs no identity."""
        build, (output,), (place,) = self.builder, self._group.outputs, self._writes
        axes = [axis for _, axis in self._steps.values() if axis]
        combiner, total = output.node.attribute[0], None
        formula, in_order = combiner.formula, not combiner.shuffles

        def term(element: Element, steps: Mapping[Dim, Step]) -> Value:
            elements = Elements(self._contents, steps)
            elements.compute([element])
            return elements.values[element]

        def joined(left: Value, right: Value) -> Value:
            return build.broadcast(formula.applied(partial(_operation, build), left, right), axes)

        for element, dim in zip(operands_of(output), output.over, strict=True):
            taken = int(total is None or dim is None)
            if taken:
                first = term(element, self._steps | ({dim: Step(None, None)} if dim else {}))
                total = joined(total, first) if total else build.broadcast(first, axes)
            assert total
            if dim:
                carry, hint = build.carry(total, in_order=in_order), self._domain.hint(dim)
                span = build.span("term", build.constant(taken), self._lengths[dim], hint, 1)
                with self._in_order({dim: span}, [carry]) as steps:
                    carry.following = joined(carry.current, term(element, steps))
                total = carry.final
        assert total
        indices = Elements(self._contents, self._steps).indices(place)
        build.store(self.parameters.array(place), indices, total)

    def _ordered_dims(self) -> Sequence[Dim]:
        return [dim for dim in self._names if dim.in_order]

    def _scatter_in_order(self) -> None:
        dims = self._ordered_dims()
        if checked := [element for element in self._members if element[0].op == "position"]:
            # As in NumPy, a bad index is found before anything has been changed.
            strips = {dim: self._span(dim, _STRIP if dim is dims[-1] else 1) for dim in dims}
            with self._in_order(strips) as steps:
                Elements(self._contents, steps).compute(checked)
        with self._in_order({dim: self._span(dim, 1) for dim in dims}) as steps:
            self._write_outputs(Elements(self._contents, steps, checks=False))

    def _write_tables(self) -> None:
        build, root, (place,) = self.builder, self._group.root, self._writes
        assert self._group.chunked
        cut, rows = self._group.chunked
        count = self.parameters.count("chunks", "chunks", root.shape[0])
        hint = power_at_least(root.shape[0])
        chunks = build.span("chunk", build.constant(0), count, hint, 1)
        with build.loop([chunks], kind="parallel"):
            self._clear_table(place, chunks.start)
            length = self.parameters.count("rows", "rows", rows)
            begin = build.pointwise("multiply", chunks.start, length)
            end = build.pointwise("add", begin, length)
            end = build.pointwise("minimum", end, self._lengths[cut])
            own = build.span("row", begin, end, max(self._domain.hint(cut) // hint, 1), 1)
            spans = {dim: own if dim is cut else self._span(dim, 1) for dim in self._ordered_dims()}
            with self._in_order(spans) as steps:
                self._write_outputs(Elements(self._contents, steps), chunks.start)

    def _clear_table(self, place: Place, table: Value) -> None:
        build, array, steps = self.builder, self.parameters.array(place), dict(self._steps)
        for dim, extent in zip(self._domain.dims_of(place.address), array.shape, strict=True):
            if isinstance(dim, Lookup):
                steps[dim] = Step(None, Axis("entry", extent, self._domain.hint(dim)))
        identity = REDUCTIONS[self._group.root.attribute[0]].identity(place.dtype)
        indices = Elements(self._contents, steps).indices(place, table)
        build.store(array, indices, build.constant(identity, place.dtype))
