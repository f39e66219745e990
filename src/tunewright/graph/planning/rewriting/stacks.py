"""Turns a concatenation of many pieces into updates, each made as soon as its piece is ready.

A loop that collects its results in a list then writes them straight to their places.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.tracing import Trace

_MANY_PIECES = 16


def is_long_stack(node: Node) -> bool:
    return node.op == "concatenate" and len(node.operands) > _MANY_PIECES


def with_stacks_as_updates(trace: Trace, nodes: Sequence[Node]) -> Trace:
    """`nodes` are all of the trace's, operands first."""
    new: dict[Node, Node] = {}
    for old in nodes:
        operands = tuple([new[operand] for operand in old.operands])
        node = old if operands == old.operands else replace(old, operands=operands)
        new[old] = _as_updates(node) if is_long_stack(node) else node
    for node in topological_order([n for call in trace.calls for n in call.operands.values()], new):
        new[node] = replace(node, operands=tuple(new[operand] for operand in node.operands))
    calls = (
        replace(call, operands={name: new[node] for name, node in call.operands.items()})
        for call in trace.calls
    )
    return replace(
        trace,
        outputs=tuple(new[node] for node in trace.outputs),
        updates=tuple((slot, new[node]) for slot, node in trace.updates),
        calls=tuple(calls),
    )


def _as_updates(join: Node) -> Node:
    shape, start, pieces = join.shape, 0, []
    for piece in join.operands:
        window = tuple((start * (d == join.attribute), 1) for d in range(len(shape)))
        pieces.append((piece, window))
        start += piece.shape[join.attribute]
    node = Node("empty", (), shape, join.dtype)
    for piece, window in sorted(pieces, key=lambda pair: _made_at(pair[0])):
        node = Node(
            "update", (node, piece), shape, join.dtype, window, join.location, _made_at(piece)
        )
    return node


def _made_at(piece: Node) -> int:
    """Stacking reshapes its pieces at the last moment."""
    while piece.op in ("reshape", "cast", "copy"):
        piece = piece.operands[0]
    return piece.serial
