"""A call of a `@kernel` in a traced function. Unlike other nodes, calls run in program order."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tunewright.graph.nodes import VIEWS, Node, next_serial
from tunewright.support.location import Location

if TYPE_CHECKING:
    from tunewright.language.source import KernelSource


@dataclass(eq=False)
class KernelNode:
    source: KernelSource
    examples: dict[str, Any]
    """For each parameter in order, a value of its class, or None for an array."""
    operands: dict[str, Node]
    """The arrays and numbers, captured arrays too.

    What is written is a view of a `copy` or an `empty` node that nothing else uses, or else of an
    `input` or `written` node whose memory is to be changed in place.
    """
    location: Location | None
    same: dict[str, str] = field(default_factory=dict)
    """For each repeat of an array that is written, its first name."""
    results: dict[str, Node] = field(default_factory=dict)
    """For each operand that is written, the `written` node that its base becomes."""
    serial: int = field(default_factory=next_serial)

    def base(self, name: str) -> Node:
        node = self.operands[name]
        while node.op in VIEWS:
            node = node.operands[0]
        return node
