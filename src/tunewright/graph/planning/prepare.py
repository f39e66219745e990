"""The last changes to a graph before fusion: those that depend on how its arrays lie in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tunewright.backends.records import Planning
from tunewright.graph.nodes import VIEWS, Node, topological_order
from tunewright.graph.planning.chunks import in_chunks
from tunewright.graph.planning.layout import Layouts
from tunewright.graph.planning.ranges import is_within
from tunewright.graph.planning.scatters import through_tables
from tunewright.graph.planning.short_sums import wanted_often, written_out
from tunewright.graph.planning.symmetry import is_worth_mirroring, mirrored


def prepare(outputs: Sequence[Node], sizes: Planning) -> tuple[list[Node], Layouts]:
    layouts = Layouts()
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
        elif old in short_sums:
            node = written_out(node)
        elif node.op == "reduce" and is_worth_mirroring(node, layouts, sizes):
            node = mirrored(node)
        elif node.op == "reduce" and node.size:
            node = in_chunks(node, layouts, sizes)
        elif _changes_nothing(node):
            node = node.operands[0]
        elif node.op == "scatter":
            node = through_tables(node, sizes)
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


def _changes_nothing(node: Node) -> bool:
    if node.op == "position":
        return is_within(node.operands[0], node.attribute[0])
    return node.op == "scan" and node.shape[node.attribute[1]] == 1


def _long_dimensions(node: Node) -> list[int]:
    return [length for length in node.shape if length != 1]
