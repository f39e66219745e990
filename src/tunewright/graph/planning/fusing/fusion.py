"""Cuts a graph into kernels: for each node, whether it is computed where it is used, or stored.

Nodes are visited users first, so each decision is made once, with all the node's uses known.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from itertools import islice
from typing import NamedTuple

from tunewright.backends.records import Planning
from tunewright.graph.nodes import FOLDS, VIEWS, Node, topological_order
from tunewright.graph.planning.fusing.estimates import Estimates
from tunewright.graph.planning.fusing.groups import Group, operands_of
from tunewright.graph.planning.fusing.indexing import (
    Index,
    covers,
    current,
    dims_in,
    through_view,
    volume,
)
from tunewright.graph.planning.layout import Layouts
from tunewright.graph.planning.ledger import Ledger
from tunewright.graph.planning.writing.scatters import SCATTERS
from tunewright.graph.strategies import Policy
from tunewright.ir.contracts import Optimisation
from tunewright.ir.liberties import FUSION, RECOMPUTATION
from tunewright.ir.ops import POINTWISE

_CHEAP_ALONE = 24
"""The most instructions to compute in a loop that takes one element at a time, not a vector."""
_OWN_KERNEL = frozenset({"partial", "triangle", "fold", *SCATTERS})
_DEFAULT = Policy()
_MOST_USES = 16
_SIBLINGS_TRIED = 4

Use = tuple[Group, Index]


class Fusion(NamedTuple):
    groups: list[Group]
    """In the order in which they run."""
    flat_reads: set[Node]
    """Reshapes that read their stored operand by flat position."""


def fuse(
    outputs: Sequence[Node],
    layouts: Layouts,
    sizes: Planning,
    policy: Policy = _DEFAULT,
    together: Sequence[Sequence[Node]] = (),
    ledger: Ledger | None = None,
) -> Fusion:
    """An output may be a scatter, whose kernel writes only the elements that it names.

    Outputs that are listed together share a kernel where they can, even without a common source.
    """
    return _Fuser(outputs, layouts, sizes, policy, together, ledger or Ledger()).run()


class _Fuser:
    def __init__(
        self,
        outputs: Sequence[Node],
        layouts: Layouts,
        sizes: Planning,
        policy: Policy,
        together: Sequence[Sequence[Node]],
        ledger: Ledger,
    ) -> None:
        self._ledger = ledger
        self._layouts, self._sizes, self._policy = layouts, sizes, policy
        self._partners = {node: nodes for nodes in together for node in nodes}
        self._homes: dict[Node, Group] = {}
        self._order = _chunked_last([output for output in outputs if output.size])
        self._must_store = set(outputs)
        self._uses: dict[Node, list[Use]] = defaultdict(list)
        self._flat_readers: dict[Node, set[Group]] = defaultdict(set)
        self._groups: dict[Group, int] = {}
        """With the sources of each group's outputs."""
        self._flat_reads: set[Node] = set()
        self._estimates = Estimates(self._order, layouts)

    def run(self) -> Fusion:
        for node in reversed(self._order):
            uses = list(dict.fromkeys((g, current(index)) for g, index in self._uses.pop(node, [])))
            if not uses and node not in self._must_store:
                continue  # It is the base of a scatter, which is in place already.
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
        if node.op in _OWN_KERNEL or any(group.is_full for group, _ in uses):
            return False
        if not all(self._may_join(node, group) for group, _ in uses):
            return False
        if self._is_free_in_each_pass(node, uses):
            return len(uses) == 1 or self._permits(RECOMPUTATION, node)
        if len(uses) > _MOST_USES or self._reorders_between_products(node, uses):
            return False
        if node.op == "position" and not any(covers(node, index) for _, index in uses):
            return False  # Every index is checked, also one whose element is not used.
        if self._estimates.costs[node] > _CHEAP_ALONE and any(g.runs_by_elements for g, _ in uses):
            return False
        again = sum(volume(dims_in(index)) for _, index in uses) / node.size - 1
        if node.op in ("reduce", "scan"):
            # Computed twice, a sum might be grouped in two ways and so have two values.
            return len(uses) == 1 and again <= 0 and uses[0][0].narrow_for(node, uses[0][1])
        cheap = self._policy.recompute_up_to
        is_trivial = node.size == 1 or self._estimates.costs[node] * max(again, 1) <= cheap
        if again > 0:
            is_cheap = is_trivial or self._estimates.weighed_cost(node) * again <= cheap
            if not (is_cheap and self._permits(RECOMPUTATION, node)):
                return False
        return is_trivial or all(group.narrow_for(node, index) for group, index in uses)

    def _reorders_between_products(self, node: Node, uses: list[Use]) -> bool:
        """Then the first product's kernel stores it, in the order that the second reads."""
        if node.op != "copy" or node not in self._estimates.after_products:
            return False
        order = self._layouts.order(node.operands[0])
        return order != sorted(order) and any(group.products for group, _ in uses)

    def _permits(self, optimisation: Optimisation, node: Node) -> bool:
        if node.op not in POINTWISE:
            return True
        return self._ledger.permits(optimisation, node.operands[-1].dtype, node.op)

    def _is_free_in_each_pass(self, node: Node, uses: list[Use]) -> bool:
        """Whether any number of kernels can each compute it as fast as they could read it."""
        if not (self._policy.recompute_up_to and self._estimates.is_as_cheap_as_a_copy(node)):
            return False
        is_once = all(volume(dims_in(index)) <= node.size for _, index in uses)
        return is_once and len({group for group, _ in uses}) == len(uses)

    def _may_join(self, node: Node, group: Group) -> bool:
        policy = self._policy
        if group.root.op == "triangle" and node is group.root.operands[0]:
            return True
        if node.op == "copy" or (node.size == 1 and node.op not in FOLDS):
            return self._permits(FUSION, node)
        if node.op not in FOLDS and group.root.op not in (*FOLDS, "triangle"):
            return policy.fuse_pointwise and self._permits(FUSION, node)
        chained = group.products and node.op == "reduce" and self._layouts.is_product(node)
        may_fuse = policy.fuse_reductions and (policy.chain_products or not chained)
        return may_fuse and self._permits(FUSION, node)

    def _compute_in(self, group: Group, node: Node, index: Index) -> None:
        for operand, at in operands_of(group.take(node, index)):
            self._uses[operand].append((group, at))

    def _store(self, node: Node, uses: list[Use]) -> None:
        sources = self._estimates.sources[node]
        for group, index in self._hosts(node, uses, sources):
            readers = {user for user, at in uses if (user, at) != (group, index)}
            readers |= self._flat_readers[node]
            if not group.is_full and not _feeds(readers, group) and group.narrow_for(node, index):
                break
        else:
            group = Group(node, self._layouts, self._sizes)
            index, readers = group.index, {user for user, _ in uses} | self._flat_readers[node]
        self._groups[group] = self._groups.get(group, 0) | sources
        self._homes[node] = group
        group.readers |= readers
        self._compute_in(group, node, index)
        group.outputs.append(group.members[-1])

    def _hosts(self, node: Node, uses: list[Use], sources: int) -> Iterator[Use]:
        """Groups that could store the node on their way: its users, and those with its sources."""
        if node.op in SCATTERS or node.op in ("triangle", "fold"):
            return
        for group, index in uses if node.op != "partial" else ():
            if self._may_join(node, group) and group.can_store(node, index):
                yield group, index
        siblings = [self._homes[n] for n in self._partners.get(node, ()) if n in self._homes]
        if self._policy.share_passes:
            latest = islice(reversed(self._groups), _SIBLINGS_TRIED)
            siblings += [group for group in latest if self._groups[group] & sources]
        for group in siblings:
            yield from ((group, index) for index in group.places_for(node))


def _chunked_last(outputs: Sequence[Node]) -> list[Node]:
    """All nodes, operands first. Chunked reductions can host others, and so are planned first."""
    order = topological_order(outputs)
    chunked: set[Node] = set()
    for node in order:
        if node.op == "partial" or not chunked.isdisjoint(node.operands):
            chunked.add(node)
    if len(outputs) < 2 or not chunked:
        return order
    return topological_order(sorted(outputs, key=lambda node: (node in chunked, -node.size)))


def _feeds(groups: set[Group], target: Group) -> bool:
    """Whether the target is one of the groups, or must run after one."""
    seen, frontier = set(groups), groups
    while frontier and target not in frontier:
        frontier = {reader for group in frontier for reader in group.readers} - seen
        seen |= frontier
    return target in frontier
