"""The part of a graph that one stage computes, in a form that is equal for equal stages."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from tunewright.graph.nodes import VIEWS, Node
from tunewright.graph.planning.rewriting.rewrites import uniform_value
from tunewright.graph.planning.storage.buffers import Buffers


class Cone:
    """The roots, and all that they need back to what is in memory.

    Its `form` leaves out what differs from one turn of a loop to the next. Arrays and run-time
    numbers are *ports*, numbered as they are met, and constants are counted likewise.
    """

    def __init__(self, roots: Sequence[Node], buffers: Buffers) -> None:
        self.nodes: list[Node] = []
        """Operands first."""
        self.index: dict[Node, int] = {}
        self.ports: dict[tuple[int, int], int] = {}
        """By slot and byte offset."""
        self.constants: list[Any] = []
        entries: list[Hashable] = []
        index, placed = self.index, buffers.placed
        stack = [(root, False) for root in reversed(roots)]
        while stack:
            node, is_expanded = stack.pop()
            if node in index:
                continue
            entry: Hashable
            if is_expanded or (not node.operands and node not in placed):
                entry = self._entry(node)
            elif view := buffers.view(node):
                attribute = self._port(view.slot, view.offset), 0, view.strides
                entry = "memory", (), node.shape, node.dtype, attribute, None, None
            else:
                stack.append((node, True))
                stack += [(operand, False) for operand in reversed(node.operands)]
                continue
            index[node] = len(entries)
            entries.append(entry)
            self.nodes.append(node)
        self.form: tuple[Any, ...] = tuple(entries)

    def _port(self, slot: int, offset: int = 0) -> int:
        return self.ports.setdefault((slot, offset), len(self.ports))

    def _entry(self, node: Node) -> Hashable:
        attribute, fixed = node.attribute, None
        if node.op == "constant":
            attribute = len(self.constants)
            self.constants.append(node.attribute)
        elif node.op == "number":
            attribute = self._port(attribute)
        elif node.op == "power":
            fixed = uniform_value(node.operands[1])  # Some exponents have rules of their own.
        operands = tuple([self.index[operand] for operand in node.operands])
        location = node.location if operands else None
        return node.op, operands, node.shape, node.dtype, attribute, location, fixed

    def reads(self, slot: int) -> bool:
        return any(slot == own for own, _ in self.ports)


def without_broadcasts(node: Node) -> Node:
    while node.op in VIEWS and node.size > node.operands[0].size:
        node = node.operands[0]
    return node
