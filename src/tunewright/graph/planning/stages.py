"""Where a graph is cut into stages. All that lies between the cuts waits, to be fused."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from math import prod
from operator import attrgetter

from tunewright.graph.kernel_calls import KernelNode
from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.planning.liveness import FREE_OPS, Liveness
from tunewright.graph.strategies import Policy
from tunewright.ir.ops import POINTWISE

WRITES = frozenset({"update", "scatter"})

_ELEMENTWISE = frozenset({*POINTWISE, "cast"})
_DEEPEST_JOIN = 4
_MOST_PIECES = 4
_SHORTEST_RUN = 32
_WORTH_SPLITTING = 1 << 17
"""Elements, over all turns of a loop, that repay compiling the kernels for borders."""
_SMALLEST_SPLIT = 1 << 10

_SHORT_GRAPH = 1024
"""A graph of this weight is planned whole."""
_LONGEST_STAGE = 256
_WEIGHTS = {"reduce": 16, "matmul": 16, "scan": 16}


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
    for item in sorted([*nodes, *calls], key=attrgetter("serial")):
        if isinstance(item, KernelNode):
            added = topological_order(list(values_used(item)), seen)
            order += [*added, item]
        else:
            is_next = item not in seen and seen.issuperset(item.operands)
            added = [item] if is_next else topological_order([item], seen)
            order += added
        seen.update(added)
    return order


def must_store(users: Mapping[Node, list[Node]], policy: Policy) -> set[Node]:
    """The nodes that end a stage. `users` lists the nodes operands first.

    A concatenation is spared if all its uses can be split along its seams. What is computed from
    such a one is stored before it is shifted or reduced, so no work spans two turns of a loop.
    """
    stored: set[Node] = set()
    depths: dict[Node, int] = {}
    split: set[Node] = set()
    turns = Counter((node.location, node.shape) for node in users if node.op == "concatenate")
    for node, own in users.items():
        if node.op in WRITES:
            stored.add(node)
        elif node.op == "concatenate":
            depth = 1 + max(depths.get(piece, 0) for piece in node.operands)
            splits = policy.split_borders and _splits_well(node, turns[node.location, node.shape])
            if depth <= _DEEPEST_JOIN and _is_seen_through(node, users, splits):
                depths[node] = depth
            else:
                stored.add(node)
        elif not depths or not node.operands:
            continue
        elif node.op in _ELEMENTWISE:
            if any(operand in depths or operand in split for operand in node.operands):
                goes_on = all(user.op in _ELEMENTWISE or user.op == "update" for user in own)
                (split if goes_on else stored).add(node)
        elif node.operands[0] in depths:
            depths[node] = depths[node.operands[0]]
    return stored


def _splits_well(join: Node, turns: int) -> bool:
    run = max(prod(piece.shape[join.attribute :]) for piece in join.operands)
    is_large = join.size >= _SMALLEST_SPLIT and join.size * turns >= _WORTH_SPLITTING
    return is_large and run >= _SHORTEST_RUN and len(join.operands) <= _MOST_PIECES


def _is_seen_through(join: Node, users: Mapping[Node, list[Node]], splits: bool) -> bool:
    pending = list(users[join])
    while pending:
        user = pending.pop()
        if user.op in ("slice", "transpose", "copy") or _keeps_long_dimensions(user):
            pending += users[user]
        elif user.op not in ("concatenate", "update") and not (splits and user.op in _ELEMENTWISE):
            return False
    return True


def _keeps_long_dimensions(node: Node) -> bool:
    def long(each: Node) -> list[int]:
        return [length for length in each.shape if length != 1]

    return node.op == "reshape" and long(node) == long(node.operands[0])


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
        return 2 * (node.operands[0].op in _ELEMENTWISE)
    return _WEIGHTS.get(node.op, node.op in _ELEMENTWISE)
