"""Runs of updates to one array, and what they leave of the array that they started from."""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.graph.nodes import Node
from tunewright.graph.planning.boxes import Box, box_of, meet, size_of, whole, without, written_box
from tunewright.graph.planning.liveness import Liveness

_LONGEST_RUN = 4
_MOST_BOXES = 8
_MOST_PENDING = 64
_SMALL = 1 << 12
"""Elements. Less is copied whole sooner than in several launches."""


def extends(run: Sequence[Node], node: Node, live: Liveness) -> bool:
    """Whether an update can be written together with those before it."""
    last = run[-1]
    if not (node.op == last.op == "update" and node.operands[0] is last):
        return False
    if live.waiting[last] > 1 or len(run) == _LONGEST_RUN:
        return False
    if node.operands[1].shape != last.operands[1].shape:
        return False
    box = written_box(node)
    return not any(meet(box, written_box(earlier)) for earlier in run)


def survivors(run: Sequence[Node], live: Liveness) -> tuple[Box, ...] | None:
    """The elements of the base that anyone will see. None if it is as well to take them all."""
    node = run[-1]
    if run[0].operands[0].op == "empty":
        return ()
    if node.op == "scatter":
        return None
    left: list[Box] | None = [whole(node.shape)]
    for update in run:
        left = left and without(left, written_box(update))
    while left and len(left) <= _MOST_PENDING and (later := _next_unseen(node, left, live)):
        fewer = without(left, written_box(later))
        if fewer is None or size_of(fewer) == size_of(left):
            break
        node, left = later, fewer
    if left is None or len(left) > _MOST_BOXES or 2 * size_of(left) > node.size:
        return None
    return None if left and node.size < _SMALL else tuple(left)


def _next_unseen(node: Node, boxes: Sequence[Box], live: Liveness) -> Node | None:
    """The update that follows the node, if nothing else reads these elements of it."""
    following = None
    for user in live.users[node]:
        if user.op == "update" and user.operands[1] is not node and following is None:
            following = user
        elif _may_see(user, boxes):
            return None
    return None if live.pins.get(node) else following


def _may_see(user: Node, boxes: Sequence[Box]) -> bool:
    if user.op != "slice":
        return True
    seen = box_of(user.attribute, user.shape)
    return any(meet(seen, box) for box in boxes)
