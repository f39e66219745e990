"""Splits an expression over concatenations and updates into regions that have no seam.

A stencil over rolled or padded arrays becomes a large interior with plain indices and thin borders.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.planning.boxes import (
    Box,
    box_of,
    meet,
    shape_of,
    whole,
    window_of,
    within,
    written_box,
)

JOINS = frozenset({"concatenate", "update"})

Axes = tuple[int | None, ...]
"""For each dimension of a node, the one of the root that runs along it."""


class _Straddles(Exception):
    """The region lies in more than one piece. Its first `count` steps along `axis` lie in one."""

    def __init__(self, axis: int | None, count: int) -> None:
        assert axis is not None
        self.axis, self.count = axis, count


class Pieces:
    def __init__(self, roots: Sequence[Node]) -> None:
        self._piecewise: set[Node] = set()
        for node in topological_order(roots):
            if node.op in JOINS or not self._piecewise.isdisjoint(node.operands):
                self._piecewise.add(node)
        self._restricted: dict[tuple[Node, Box], Node] = {}

    def computes_in_pieces(self, node: Node) -> bool:
        return node in self._piecewise and node.op != "concatenate"

    def regions(self, roots: Sequence[Node], box: Box) -> list[tuple[Box, list[Node]]]:
        """Cuts a box of some roots of one shape alike, so that they can share their work."""
        found, pending = [], [box]
        while pending:
            box = pending.pop()
            try:
                axes = tuple(range(len(box)))
                found.append((box, [self._restrict(root, box, axes) for root in roots]))
            except _Straddles as cut:
                before, run, after = box[: cut.axis], box[cut.axis], box[cut.axis + 1 :]
                pending += [
                    (*before, part, *after) for part in (run[cut.count :], run[: cut.count])
                ]
        return found

    def _restrict(self, node: Node, box: Box, axes: Axes) -> Node:
        if (node, box) not in self._restricted:
            is_plain = node not in self._piecewise or not node.size
            made = _sliced(node, box) if is_plain else self._pushed(node, box, axes)
            self._restricted[node, box] = made
        return self._restricted[node, box]

    def _pushed(self, node: Node, box: Box, axes: Axes) -> Node:
        source = node.operands[0]
        match node.op:
            case "concatenate":
                return self._in_piece(node, box, axes)
            case "update":
                return self._in_or_around(node, box, axes)
            case "slice":
                return self._restrict(source, within(box_of(node.attribute, node.shape), box), axes)
            case "transpose":
                back = [node.attribute.index(dimension) for dimension in range(len(box))]
                inner, axes = tuple(box[d] for d in back), tuple(axes[d] for d in back)
            case "reshape":  # It only adds or drops dimensions of length one.
                long = iter([dimension for dimension, n in enumerate(node.shape) if n > 1])
                old = [next(long) if n > 1 else None for n in source.shape]
                inner = tuple(range(1) if d is None else box[d] for d in old)
                axes = tuple(None if d is None else axes[d] for d in old)
            case _:
                inner = box
        operands = tuple(self._restrict(operand, inner, axes) for operand in node.operands)
        return replace(node, operands=operands, shape=shape_of(box))

    def _in_or_around(self, update: Node, box: Box, axes: Axes) -> Node:
        base, value = update.operands
        window = written_box(update)
        if not meet(box, window):
            return self._restrict(base, box, axes)
        for axis, run, inside in zip(axes, box, window, strict=True):
            for edge in (inside.start, inside.stop):
                count = len(range(run.start, edge if run.step > 0 else edge - 1, run.step))
                if 0 < count < len(run):
                    raise _Straddles(axis, count)
        pairs = zip(box, window, strict=True)
        return self._restrict(value, tuple(_shifted(run, w.start) for run, w in pairs), axes)

    def _in_piece(self, node: Node, box: Box, axes: Axes) -> Node:
        along, start = node.attribute, 0
        run = box[along]
        for piece in node.operands:
            end = start + piece.shape[along]
            if run[0] < end:
                break
            start = end
        inside = len(range(run.start, end if run.step > 0 else start - 1, run.step))
        if inside < len(run):
            raise _Straddles(axes[along], inside)
        shifted = _shifted(run, start)
        return self._restrict(piece, (*box[:along], shifted, *box[along + 1 :]), axes)


def _shifted(run: range, origin: int) -> range:
    return range(run.start - origin, run.stop - origin, run.step)


def _sliced(node: Node, box: Box) -> Node:
    if node.op == "slice":
        node, box = node.operands[0], within(box_of(node.attribute, node.shape), box)
    if box == whole(node.shape):
        return node
    return Node("slice", (node,), shape_of(box), node.dtype, window_of(box), node.location)
