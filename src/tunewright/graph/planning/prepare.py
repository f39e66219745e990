"""The last changes to a graph before fusion: those that depend on how its arrays lie in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tunewright.backends.records import Planning
from tunewright.graph.nodes import VIEWS, Node, topological_order
from tunewright.graph.planning.layout import Layouts
from tunewright.graph.planning.ranges import is_within
from tunewright.graph.planning.scatters import through_tables
from tunewright.ir.ops import REDUCTIONS

_LONGEST_RUN = 1 << 14
"""Rows that are added one after another, beyond which the error would pass pairwise summation's."""


def prepare(outputs: Sequence[Node], sizes: Planning) -> tuple[list[Node], Layouts]:
    layouts = Layouts()
    new: dict[Node, Node] = {}
    for old in topological_order(outputs):
        node = replace(old, operands=tuple(new[operand] for operand in old.operands))
        if node.op == "reshape":
            # If the reshape cannot be fused, this copy is what goes to memory, in C order.
            copy = replace(node.operands[0], op="copy", operands=node.operands, attribute=None)
            if _long_dimensions(node) != _long_dimensions(copy):
                layouts.add(copy)
                node = replace(node, operands=(copy,))
        elif node.op == "reduce" and (partial := _partial_reduction(node, layouts, sizes)):
            layouts.add(partial)
            node = replace(node, operands=(partial,), attribute=(node.attribute[0], (0,)))
        elif _changes_nothing(node):
            node = node.operands[0]
        elif node.op == "scatter":
            node = through_tables(node, sizes)
            for added in topological_order(node.operands, layouts):
                layouts.add(added)
        layouts.add(node)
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


def _partial_reduction(node: Node, layouts: Layouts, sizes: Planning) -> Node | None:
    """Cuts a reduction in chunks if its few results leave threads idle or memory in shreds."""
    name, dropped = node.attribute
    operand = node.operands[0]
    if REDUCTIONS[name].locates or operand.size < sizes.worth_sharing:
        return None
    order = [d for d in layouts.order(*node.operands) if operand.shape[d] > 1]
    terms = operand.size // node.size
    if layouts.is_product(node):
        splits, fewest_rows = node.size <= 4096 <= terms, 256
    elif order[-1] not in dropped:
        narrow = node.size * node.dtype.itemsize <= 4096 and order[0] in dropped
        splits, fewest_rows = (narrow and terms >= 256) or terms > _LONGEST_RUN, 64
    else:
        splits, fewest_rows = node.size < sizes.fewest_results, 1
    if not splits:
        return None
    candidates = [d for d in order if d in dropped]
    cut = max(candidates, key=lambda dimension: min(operand.shape[dimension], 16))
    # Powers of four, so that few sizes ever need a kernel of their own.
    elements = min(max(4 ** int(math.log(operand.size / sizes.chunks, 4)), 1 << 14), 1 << 20)
    rows = 1 << max(elements * operand.shape[cut] // operand.size, 1).bit_length() - 1
    rows = max(rows, -(-fewest_rows * operand.shape[cut] // terms), 2048 * (node.size > 4096))
    chunks = -(-operand.shape[cut] // rows)
    if chunks < 2:
        return None
    return replace(
        node, op="partial", shape=(chunks, *node.shape), attribute=(name, dropped, cut, rows)
    )
