"""Cuts a graph into kernels: for each node, whether it is computed where it is used, or stored.

Nodes are visited users first, so each decision is made once, with all the node's uses known.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from tunewright.backends.records import Planning
from tunewright.graph.nodes import VIEWS, Node, topological_order
from tunewright.graph.planning.groups import Group, Member, term_index
from tunewright.graph.planning.indexing import Index, current, dims_in, through_view, volume
from tunewright.graph.planning.layout import Layouts
from tunewright.ir.ops import POINTWISE

_CHEAP = 6
"""Up to this many instructions, computing an element again beats a trip through memory."""
_MOST_USES = 16
_SIBLINGS_TRIED = 4

Use = tuple[Group, Index]


class Fusion(NamedTuple):
    groups: list[Group]
    """In the order in which they run."""
    flat_reads: set[Node]
    """Reshapes that read their stored operand by flat position."""


def fuse(outputs: Sequence[Node], layouts: Layouts, sizes: Planning) -> Fusion:
    return _Fuser(outputs, layouts, sizes).run()


class _Fuser:
    def __init__(self, outputs: Sequence[Node], layouts: Layouts, sizes: Planning) -> None:
        self._layouts, self._sizes = layouts, sizes
        self._order = topological_order([output for output in outputs if output.size])
        self._must_store = {*outputs, *(node for node in self._order if node.op == "partial")}
        self._uses: dict[Node, list[Use]] = defaultdict(list)
        self._flat_readers: dict[Node, set[Group]] = defaultdict(set)
        self._groups: dict[Group, int] = {}
        """With the sources of each group's outputs."""
        self._flat_reads: set[Node] = set()
        self._costs: dict[Node, float] = {}
        self._sources: dict[Node, int] = {}
        """A bit for each array or reduction that a node is made from, element for element."""
        for number, node in enumerate(self._order):
            self._measure(node, 1 << number)

    def _measure(self, node: Node, own_bit: int) -> None:
        cost, sources = 1.0, 0
        if node.op in ("reduce", "partial", "memory"):
            spread = node.op == "memory" and 0 in node.attribute[2] and 1 not in node.shape
            sources = 0 if spread else own_bit
        elif node.op != "broadcast" and node.operands:
            cost = POINTWISE[node.op].cost if node.op in POINTWISE else node.op == "cast"
            for operand in set(node.operands):
                cost += self._costs[operand]
                sources |= self._sources[operand]
        elif node.op != "broadcast" or node.operands[0].size == 1:
            cost = 0
        self._costs[node], self._sources[node] = min(cost, 1e6), sources

    def run(self) -> Fusion:
        for node in reversed(self._order):
            uses = list(dict.fromkeys((g, current(index)) for g, index in self._uses.pop(node, [])))
            if node.op == "reshape" and any(through_view(node, index) is None for _, index in uses):
                self._read_flat(node, uses)
            elif node not in self._must_store and self._fuses(node, uses):
                for group, index in uses:
                    self._compute_in(group, node, index)
            else:
                self._store(node, uses)
        sorter: TopologicalSorter[Group] = TopologicalSorter()
        for group in reversed(self._groups):
            sorter.add(group)
            for reader in filter(group.readers.__contains__, self._groups):
                sorter.add(reader, group)
        return Fusion(list(sorter.static_order()), self._flat_reads)

    def _read_flat(self, reshape: Node, uses: list[Use]) -> None:
        (copy,) = reshape.operands
        self._flat_reads.add(reshape)
        self._must_store.add(copy)
        for group, index in uses:
            group.take(reshape, index)
            self._flat_readers[copy].add(group)

    def _fuses(self, node: Node, uses: list[Use]) -> bool:
        if node.op in VIEWS or not node.operands:
            return True
        if len(uses) > _MOST_USES or any(group.is_full for group, _ in uses):
            return False
        again = sum(volume(dims_in(index)) for _, index in uses) / node.size - 1
        if node.op == "reduce":
            # Computed twice, a sum might be grouped in two ways and so have two values.
            return len(uses) == 1 and again <= 0 and uses[0][0].narrow_for(node, uses[0][1])
        if node.size == 1 or self._costs[node] * max(again, 1) <= _CHEAP:
            return True
        cheap_enough = self._costs[node] * again <= _CHEAP
        return cheap_enough and all(group.narrow_for(node, index) for group, index in uses)

    def _compute_in(self, group: Group, node: Node, index: Index) -> None:
        member = group.take(node, index)
        for operand in node.operands:
            self._uses[operand].append((group, operand_index(member)))

    def _store(self, node: Node, uses: list[Use]) -> None:
        sources = self._sources[node]
        for operand in node.operands if node.op == "reduce" else ():
            sources |= self._sources[operand]
        for group, index in self._hosts(node, uses, sources):
            readers = {user for user, at in uses if (user, at) != (group, index)}
            readers |= self._flat_readers[node]
            if not group.is_full and not _feeds(readers, group) and group.narrow_for(node, index):
                break
        else:
            group = Group(node, self._layouts, self._sizes)
            index, readers = group.index, {user for user, _ in uses} | self._flat_readers[node]
        self._groups[group] = self._groups.get(group, 0) | sources
        group.readers |= readers
        group.outputs.append(Member(node, index))
        self._compute_in(group, node, index)

    def _hosts(self, node: Node, uses: list[Use], sources: int) -> Iterator[Use]:
        """Groups that could store the node on their way: its users, and those with its sources."""
        if node.op == "partial":
            return
        yield from ((group, index) for group, index in uses if group.covered_by(node, index))
        for group, _ in zip(reversed(self._groups), range(_SIBLINGS_TRIED), strict=False):
            alike = group.root.shape == node.shape and not group.chunked
            if alike and self._groups[group] & sources:
                yield group, current(group.index)


def operand_index(member: Member) -> Index:
    if member.node.op in ("reduce", "partial"):
        return term_index(member)
    index = current(member.position)
    viewed = through_view(member.node, index) if member.node.op in VIEWS else index
    assert viewed is not None
    return viewed


def _feeds(groups: set[Group], target: Group) -> bool:
    """Whether the target is one of the groups, or must run after one."""
    seen, frontier = set(groups), groups
    while frontier and target not in frontier:
        frontier = {reader for group in frontier for reader in group.readers} - seen
        seen |= frontier
    return target in frontier
