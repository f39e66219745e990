"""Which values may lie in the caller's own arrays: those on their way to being one's last value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tunewright.graph.kernel_calls import KernelNode
from tunewright.graph.nodes import VIEWS, Node
from tunewright.graph.planning.stages import WRITES
from tunewright.graph.planning.storage.buffers import rearranges


def last_values(
    updates: Iterable[tuple[int, Node]], calls: Sequence[KernelNode]
) -> dict[int, Node]:
    """By slot, what each array of the caller's that changes must hold in the end."""
    written = (node for call in calls for node in call.results.values())
    return {n.attribute: n for n in written if n.attribute is not None} | dict(updates)


class Homes:
    def __init__(self, last: dict[int, Node], calls: Sequence[KernelNode], may_raise: bool) -> None:
        self.slots: dict[Node, int] = {}
        self.rewritten: set[Node] = set()
        """Values of which a later update replaces the most part."""
        bases = {node: call.base(name) for call in calls for name, node in call.results.items()}
        for slot, node in last.items():
            earlier: Node | None = node
            is_rewritten = False
            while earlier and earlier not in self.slots:
                self.slots[earlier] = slot
                if is_rewritten:
                    self.rewritten.add(earlier)
                is_rewritten |= earlier.op == "update" and is_large(earlier)
                earlier = bases.get(earlier) or _made_from(earlier, may_raise)


def is_large(update: Node) -> bool:
    return 2 * update.operands[1].size > update.size


def _made_from(node: Node, may_raise: bool) -> Node | None:
    if node.op in WRITES or rearranges(node):
        return node.operands[0]
    if may_raise:  # The caller must not find a value that the function never wrote.
        return None
    alike = (o for o in node.operands if (o.shape, o.dtype) == (node.shape, node.dtype))
    return next((operand for operand in alike if operand.op not in VIEWS), None)
