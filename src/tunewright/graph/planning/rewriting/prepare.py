"""The last changes to a graph before fusion: those that depend on how its arrays lie in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tunewright.backends.records import Planning
from tunewright.graph.nodes import VIEWS, Node, topological_order
from tunewright.graph.planning.layout import Layouts
from tunewright.graph.planning.ledger import Ledger
from tunewright.graph.planning.rewriting.chunks import in_chunks
from tunewright.graph.planning.rewriting.short_sums import wanted_often, written_out
from tunewright.graph.planning.rewriting.symmetry import is_worth_mirroring, mirrored
from tunewright.graph.planning.writing.ranges import is_within
from tunewright.graph.planning.writing.scatters import through_tables
from tunewright.ir.liberties import REGROUPING, SHORT_SUM, TRIANGLE
from tunewright.ir.ops import REDUCTIONS


def prepare(
    outputs: Sequence[Node], sizes: Planning, ledger: Ledger | None = None
) -> tuple[list[Node], Layouts]:
    layouts, ledger = Layouts(), ledger or Ledger()
    new: dict[Node, Node] = {}
    order = topological_order(outputs)
    short_sums = wanted_often(order, outputs)
    for old in order:
        node = replace(old, operands=tuple(new[operand] for operand in old.operands))
        if node.op == "reshape":
            # If the reshape cannot be fused, this copy is what goes to memory, in C order.
            copy = replace(node.operands[0], op="copy", operands=node.operands, attribute=None)
            if _long_dimensions(node) != _long_dimensions(copy):
                node = replace(node, operands=(copy,))
        elif old in short_sums and ledger.permits(SHORT_SUM, node.dtype, node.attribute[0]):
            node = written_out(node)
        elif node.op == "reduce" and node.size:
            node = _reduction(node, layouts, sizes, ledger)
        elif node.op == "fold":
            from tunewright.graph.planning.rewriting.folds import regrouped

            node = regrouped(node, layouts, sizes, ledger)
        elif _changes_nothing(node):
            node = node.operands[0]
        elif node.op == "scan" and not sizes.scans_in_order:
            from tunewright.graph.planning.rewriting.scan_runs import in_runs

            node = in_runs(node, layouts, sizes, ledger)
        elif node.op == "scatter":
            node = through_tables(node, sizes, ledger)
        for added in topological_order([node], layouts):
            layouts.add(added)
        new[old] = node
    results: list[Node] = []
    for node in (new[output] for output in outputs):
        if node in results or not node.operands or node.op in VIEWS:
            node = replace(node, op="result", operands=(node,), attribute=None)
            layouts.add(node)
        results.append(node)
    return results, layouts


def _reduction(node: Node, layouts: Layouts, sizes: Planning, ledger: Ledger) -> Node:
    reduction = REDUCTIONS[node.attribute[0]]
    # The first winner is the same one in whatever order the terms are looked at.
    if not (reduction.locates or ledger.permits(REGROUPING, node.dtype, reduction.combine)):
        from tunewright.graph.planning.rewriting.folds import in_order

        return in_order(node)
    if is_worth_mirroring(node, layouts, sizes) and ledger.permits(TRIANGLE, node.dtype):
        return mirrored(node)
    return in_chunks(node, layouts, sizes, ledger)


def _changes_nothing(node: Node) -> bool:
    if node.op == "position":
        return is_within(node.operands[0], node.attribute[0])
    return node.op == "scan" and node.shape[node.attribute[1]] == 1


def _long_dimensions(node: Node) -> list[int]:
    return [length for length in node.shape if length != 1]
