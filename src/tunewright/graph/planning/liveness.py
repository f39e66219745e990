"""Which values are still wanted, as a graph is planned from its start to its end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from tunewright.graph.nodes import VIEWS, Node

FREE_OPS = VIEWS | {"copy", "concatenate"}
"""They do no work of their own, so they are looked through rather than stored."""

_MANY_USES = 8
_CHEAPEST = frozenset({"add", "subtract", "multiply", "negative"})


class Liveness:
    """A node is *settled* once it will not be computed again: it is stored, or nothing wants it.

    Until then it keeps its operands alive.
    """

    def __init__(self, order: Iterable[Node], pinned: Iterable[Node]) -> None:
        self.users: dict[Node, list[Node]] = {}
        self._fills: set[Node] = set()
        """Nodes that are the same everywhere, and read no memory."""
        for node in order:
            self.users[node] = []
            for operand in node.operands:
                self.users[operand].append(node)
            if node.op in ("constant", "number", "empty") or self._passes_on_a_fill(node):
                self._fills.add(node)
        self.waiting = defaultdict(int, {node: len(users) for node, users in self.users.items()})
        self.pins: dict[Node, int] = defaultdict(int)
        """Uses that are no nodes: results, arguments' last values, and kernels' operands."""
        for node in pinned:
            self.pin(node)
        self.settled: set[Node] = set()
        self.died: list[Node] = []

    def _passes_on_a_fill(self, node: Node) -> bool:
        is_plain = node.op in VIEWS or node.op in ("copy", "cast")
        return is_plain and node.operands[0] in self._fills

    def settle(self, node: Node) -> None:
        if node not in self.settled:
            self.settled.add(node)
            self._drop(list(node.operands))

    def pin(self, node: Node) -> None:
        self.waiting[node] += 1
        self.pins[node] += 1

    def unpin(self, node: Node) -> None:
        self.pins[node] -= 1
        self._drop([node])

    def _drop(self, pending: list[Node]) -> None:
        waiting, settled = self.waiting, self.settled
        while pending:
            node = pending.pop()
            waiting[node] -= 1
            if not waiting[node]:
                self.died.append(node)
                if node not in settled:
                    settled.add(node)
                    pending += node.operands

    def is_fill(self, node: Node) -> bool:
        return node in self._fills

    def is_work(self, node: Node) -> bool:
        """Whether storing it can beat computing it again."""
        if node.op == "iota":
            return len(self.users[node]) > _MANY_USES
        if self._is_scaled_argument(node):
            return False
        return bool(node.operands) and node.op not in FREE_OPS and node not in self._fills

    def _is_scaled_argument(self, node: Node) -> bool:
        """Whether it is one cheap step from an argument, which products can take as they read."""
        if node.op not in _CHEAPEST or not self.users.get(node):
            return False
        arrays = {_unviewed(operand) for operand in node.operands if operand not in self._fills}
        is_near = len(arrays) == 1 and arrays.pop().op == "input"
        return is_near and all(user.op in ("matmul", "transpose") for user in self.users[node])

    def keep(self, nodes: Sequence[Node]) -> list[Node]:
        """Settles, and gives for storing, the last work among the nodes that is still wanted."""
        kept = []
        for node in reversed(nodes):
            if node not in self.settled and self.is_work(node) and node.size:
                self.settle(node)
                kept.append(node)
        return kept[::-1]

    def wanted_beyond(self, nodes: Sequence[Node]) -> list[Node]:
        """The last work among the nodes that others need."""
        wanted, absorbed = [], set[Node]()
        for node in reversed(nodes):
            users = (user for user in self.users[node] if user not in self.settled)
            if node in self.settled or (not self.pins.get(node) and absorbed.issuperset(users)):
                absorbed.add(node)
            elif self.is_work(node):
                absorbed.add(node)
                wanted.append(node)
        return wanted[::-1]

    def last_readers(self, source: Node, is_ready: Callable[[Node], bool]) -> list[Node] | None:
        """What to store so that nothing wants the source any more. None if that is itself."""
        last, pending, seen = [], [source], {source}
        while pending:
            node = pending.pop()
            users = [user for user in self.users.get(node, ()) if user not in self.settled]
            spreads = any(user.op in ("broadcast", "window") for user in users)
            if self.pins.get(node) or not all(map(is_ready, users)):
                if node is source:
                    return None
                last.append(node)
            elif spreads and node is not source:
                last.append(node)
            else:
                pending += [user for user in dict.fromkeys(users) if user not in seen]
                seen.update(users)
        return last


def _unviewed(node: Node) -> Node:
    while node.op in VIEWS:
        node = node.operands[0]
    return node
