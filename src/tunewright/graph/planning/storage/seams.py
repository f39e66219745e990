"""Which concatenations and updates are built in memory, and which are looked through.

One is looked through if all its uses can be split along its seams. What is computed from such a
one is stored before it is shifted or reduced, so that no work spans two turns of a loop. Outside
loops, cheap work may be shifted once, which makes a separable filter one pass.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from math import inf, prod

from tunewright.graph.nodes import KEPT, Node
from tunewright.graph.planning.ledger import Ledger
from tunewright.graph.planning.liveness import Liveness
from tunewright.graph.planning.stages import ELEMENTWISE, WRITES
from tunewright.graph.planning.storage.homes import is_large
from tunewright.graph.strategies import Policy
from tunewright.ir.liberties import SPLIT_BORDERS
from tunewright.ir.ops import POINTWISE

_DEEPEST = 6
_MOST_PIECES = 4
_MOST_SHIFTS = 3
_SHORTEST_RUN = 32
_WORTH_SPLITTING = 1 << 17
"""Elements, over all turns of a loop, that repay compiling the kernels for borders."""
_SMALLEST_SPLIT = 1 << 10


def must_store(live: Liveness, policy: Policy, ledger: Ledger) -> set[Node]:
    """The nodes that end a stage."""
    return _Seams(live, policy, ledger).stored


class _Seams:
    def __init__(self, live: Liveness, policy: Policy, ledger: Ledger) -> None:
        self._ledger = ledger
        self._live, self._users, self._policy = live, live.users, policy
        self.stored: set[Node] = set()
        self._depths: dict[Node, int] = {}
        """For each node that is in pieces, how many seams are nested in it."""
        self._worked: set[Node] = set()
        """Those of them that are computed, and not just joined."""
        self._costs: dict[Node, float] = {}
        """Of computing an element again. It is endless in a loop, and once work is shifted."""
        self._forms: dict[Node, int] = {}
        """Equal for a node in pieces and its like in another turn of a loop."""
        self._numbered: dict[Hashable, int] = {}
        self._stored_forms: set[int] = set()
        joins = (node for node in live.users if node.op in ("concatenate", "update"))
        self._turns = Counter((node.location, node.shape) for node in joins)
        in_pieces = self._depths.keys()
        for node in live.users:
            if node.op == "copy" and node.attribute == KEPT:
                self.stored.add(node)
            elif node.op in WRITES or node.op == "concatenate":
                self._join(node)
            elif not in_pieces.isdisjoint(node.operands):
                self._follow(node)

    def _depth(self, node: Node) -> int:
        return max(self._depths.get(operand, 0) for operand in node.operands)

    def _follow(self, node: Node) -> None:
        is_worked = node.op in ELEMENTWISE or node.operands[0] in self._worked
        form, cost = self._form(node), self._cost(node)
        # A loop's last turns store what the others did, so that they need no kernels of their own.
        if is_worked and (form in self._stored_forms or not self._can_wait(node, cost)):
            self.stored.add(node)
            self._stored_forms.add(form)
            return
        self._depths[node], self._forms[node], self._costs[node] = self._depth(node), form, cost
        if is_worked:
            self._worked.add(node)

    def _form(self, node: Node) -> int:
        form = node.op, node.location, node.shape, *map(self._forms.get, node.operands)
        return self._numbered.setdefault(form, len(self._numbered))

    def _cost(self, node: Node) -> float:
        if node.op not in ELEMENTWISE:
            return inf if node.operands[0] in self._worked else self._costs.get(node.operands[0], 0)
        own = POINTWISE[node.op].cost if node.op in POINTWISE else 1
        return own + sum(self._costs.get(operand, 0) for operand in node.operands)

    def _can_wait(self, node: Node, cost: float) -> bool:
        """Whether it is used just where it is, or is cheap and only shifted."""
        if self._goes_on(node):
            return True
        users = self._users[node]
        if cost > self._policy.recompute_up_to or len(users) > _MOST_SHIFTS:
            return False
        is_needed_whole = bool(self._live.pins.get(node))
        return not is_needed_whole and all(u.op == "slice" and self._goes_on(u) for u in users)

    def _join(self, node: Node) -> None:
        depth = self._depth(node) + 1
        is_spared = depth <= _DEEPEST and (node.op == "concatenate" or self._is_overlay(node))
        is_worked = node.op == "update" and any(map(self._is_computed, node.operands))
        if is_spared and (self._goes_on(node) if is_worked else self._is_seen_through(node)):
            self._depths[node], self._forms[node] = depth, self._form(node)
            is_plain = not is_worked and self._turns[node.location, node.shape] == 1
            self._costs[node] = 0 if is_plain and self._worked.isdisjoint(node.operands) else inf
            self._worked |= {node} if is_worked else set()
        else:
            self.stored.add(node)

    def _is_computed(self, node: Node) -> bool:
        return node in self._worked or (node not in self.stored and self._live.is_work(node))

    def _is_overlay(self, node: Node) -> bool:
        """Whether an update changes most of an array that would be built for its sake alone."""
        base = node.operands[0]
        if node.op != "update" or not is_large(node) or not self._splits_well(node):
            return False
        if any(step != 1 for _, step in node.attribute) or base in self.stored:
            return False
        if base.op == "update":
            return True
        if self._live.is_fill(base):
            return any(user.op != "update" for user in self._users[node])
        is_private = all(
            user is node or _is_read_to_update(user, node) for user in self._users[base]
        )
        return base.op in ELEMENTWISE and is_private and not self._live.pins.get(base)

    def _splits_well(self, join: Node) -> bool:
        total = join.size * self._turns[join.location, join.shape]
        if (
            not self._policy.split_borders
            or join.size < _SMALLEST_SPLIT
            or total < _WORTH_SPLITTING
        ):
            return False
        if join.op == "update":
            return min(join.shape[-1:], default=0) >= _SHORTEST_RUN
        run = max(prod(piece.shape[join.attribute :]) for piece in join.operands)
        return run >= _SHORTEST_RUN and len(join.operands) <= _MOST_PIECES

    def _is_local(self, node: Node) -> bool:
        if node.op not in POINTWISE:
            return node.op in ELEMENTWISE
        return self._ledger.permits(SPLIT_BORDERS, node.operands[-1].dtype, node.op)

    def _goes_on(self, node: Node) -> bool:
        """Whether each element is used just where it is."""
        users = self._users[node]
        updates = [user for user in users if user.op == "update" and user.operands[0] is node]
        return all(
            self._is_local(user)
            or user.op == "update"
            or any(_is_read_to_update(user, update) for update in updates)
            for user in users
        )

    def _is_seen_through(self, join: Node) -> bool:
        pending, splits = list(self._users[join]), self._splits_well(join)
        while pending:
            user = pending.pop()
            if user.op in ("slice", "transpose", "copy") or _keeps_long_dimensions(user):
                pending += self._users[user]
            elif user.op not in ("concatenate", "update") and not (splits and self._is_local(user)):
                return False
        return True


def _is_read_to_update(reader: Node, update: Node) -> bool:
    """Whether it is the left side of an augmented assignment."""
    window = update.attribute, update.operands[1].shape
    return reader.op == "slice" and (reader.attribute, reader.shape) == window


def _keeps_long_dimensions(node: Node) -> bool:
    def long(each: Node) -> list[int]:
        return [length for length in each.shape if length != 1]

    return node.op == "reshape" and long(node) == long(node.operands[0])
