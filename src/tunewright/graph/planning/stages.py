"""The order in which a graph is planned, and where a long one is cut into stages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import attrgetter

from tunewright.graph.kernel_calls import KernelNode
from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.planning.liveness import FREE_OPS, Liveness
from tunewright.ir.ops import POINTWISE

WRITES = frozenset({"update", "scatter"})
ELEMENTWISE = frozenset({*POINTWISE, "cast"})
_SHORT_GRAPH = 1024
"""A graph of this weight is planned whole."""
_LONGEST_STAGE = 256
_WEIGHTS = {name: 1 + int(op.cost) // 5 for name, op in POINTWISE.items()}
_WEIGHTS |= {"cast": 1, "gather": 2, "reduce": 16, "matmul": 16, "scan": 16, "fold": 16}


def values_used(call: KernelNode) -> Iterator[Node]:
    """What a call reads, and the whole of each array that it writes."""
    for name, operand in call.operands.items():
        if name in call.results:
            yield call.base(name)
        elif name not in call.same:
            yield operand


def program_order(roots: Sequence[Node], calls: Sequence[KernelNode]) -> list[Node | KernelNode]:
    """In this order a plan needs no more memory than NumPy, and a loop's turns look alike."""
    nodes = topological_order([*roots, *(node for call in calls for node in values_used(call))])
    order: list[Node | KernelNode] = []
    seen: set[Node] = set()
    items: list[Node | KernelNode] = [*nodes, *calls]
    for item in sorted(items, key=attrgetter("serial")):
        if isinstance(item, KernelNode):
            added = topological_order(list(values_used(item)), seen)
            order += [*added, item]
        else:
            is_next = item not in seen and seen.issuperset(item.operands)
            added = [item] if is_next else topological_order([item], seen)
            order += added
        seen.update(added)
    return order


class Backlog:
    """The work that waits. In a long graph it is cut where least is alive.

    That rule looks only at the work since the last cut, so in a loop the cuts fall on one line.
    """

    def __init__(self, live: Liveness) -> None:
        self._live = live
        self._nodes: list[Node] = []
        self._weight = 0
        self.is_needed = sum(map(_weight, live.users)) > _SHORT_GRAPH

    def add(self, node: Node) -> list[Node]:
        """Gives the nodes before a cut, when it is time for one."""
        self._nodes.append(node)
        self._weight += _weight(node)
        if self._weight < _LONGEST_STAGE:
            return []
        waiting = [node for node in self._nodes if node not in self._live.settled]
        weights = list(accumulate(map(_weight, waiting), initial=0))
        count = 0
        if 2 * weights[-1] >= _LONGEST_STAGE:
            alive = self._alive_bytes(waiting)
            late = (n for n, weight in enumerate(weights) if 4 * weight >= weights[-1])
            count = min(late, key=lambda n: (alive[n], -n))
        self._nodes, self._weight = waiting[count:], weights[-1] - weights[count]
        return waiting[:count]

    def _alive_bytes(self, nodes: Sequence[Node]) -> list[int]:
        """What a cut after each number of the nodes would have to store."""
        live, end = self._live, len(nodes)
        needed_until: dict[Node, int] = {}
        changes = [0] * (end + 2)
        for place in reversed(range(end)):
            node = nodes[place]
            users = (user for user in live.users[node] if user not in live.settled)
            uses = (needed_until.get(user, end) for user in users)
            last = end if live.pins.get(node) else max(uses, default=place)
            needed_until[node] = last if node.op in FREE_OPS else place
            if live.is_work(node):
                changes[place + 1] += node.size * node.dtype.itemsize
                changes[last + 1] -= node.size * node.dtype.itemsize
        return list(accumulate(changes))


def _weight(node: Node) -> int:
    """Roughly what it adds to the time of planning and compiling."""
    if node.op == "slice":
        return 2 * (node.operands[0].op in ELEMENTWISE)
    return _WEIGHTS.get(node.op, 0)
