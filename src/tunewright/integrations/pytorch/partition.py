"""Cuts an ATen graph into runs of nodes to compile, between those that PyTorch runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tunewright.integrations.pytorch.nodes import (
    Node,
    is_part,
    is_view,
    obstacle_to,
    results_of,
    writes,
)


def partition(nodes: Iterable[Node]) -> Iterator[Node | list[Node]]:
    """Each list is a run. Views, and the parts of what PyTorch gives, are left out.

    A node of PyTorch's goes ahead of the run that it would interrupt, if it can.
    """
    run: dict[Node, None] = {}
    has_written = False
    for node in nodes:
        if node.op != "call_function" or is_view(node):
            continue
        if is_part(node):
            if node.args[0] in run:
                run[node] = None
            continue
        is_ours = obstacle_to(node) is None
        if is_ours:
            must_cut = bool(run) and device_of(node) != device_of(next(iter(run)))
        else:
            must_cut = has_written or writes(node) or any(map(run.__contains__, sources_of(node)))
        if run and must_cut:
            yield list(run)
            run, has_written = {}, False
        if is_ours:
            run[node] = None
            has_written = has_written or writes(node)
        else:
            yield node
    if run:
        yield list(run)


def sources_of(node: Node) -> Iterator[Node]:
    """What it reads, seen through any views."""
    for operand in node.all_input_nodes:
        yield from sources_of(operand) if is_view(operand) else [operand]


def device_of(node: Node) -> object:
    return next(each.device for each in results_of(node) if each is not None)
