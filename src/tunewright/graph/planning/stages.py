"""Finds what must be in memory before a `@kernel` runs. All else waits, to be fused after it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence

from tunewright.graph.kernel_calls import KernelNode
from tunewright.graph.nodes import VIEWS, Node, topological_order


def values_used(call: KernelNode) -> Iterator[Node]:
    """The nodes whose values a call needs, apart from those that it changes in place."""
    for name, operand in call.operands.items():
        if call.same.get(name, name) in call.results:
            yield from call.base(name).operands
        else:
            yield operand


def worth_keeping(
    computed_now: Sequence[Node],
    needed_later: Sequence[Node],
    placed: Container[Node],
    is_overwritten: Callable[[Node], bool],
) -> list[Node]:
    """What later code needs, and would have to compute again or could no longer compute."""
    now = set(topological_order(computed_now, placed))
    live = topological_order(needed_later, placed)
    waiting: set[Node] = set()
    stale: set[Node] = set()

    def is_stale(node: Node) -> bool:
        return node in stale or is_overwritten(node)

    for node in live:
        if node.op == "written" or any(operand in waiting for operand in node.operands):
            waiting.add(node)
        elif any(map(is_stale, node.operands)):
            stale.add(node)

    kept: list[Node] = []
    pending, seen = list(needed_later), set()
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if is_stale(node) or (node in now and node.operands and node.op not in VIEWS):
            kept.append(node)
        elif node not in placed:
            pending += node.operands
    return kept
