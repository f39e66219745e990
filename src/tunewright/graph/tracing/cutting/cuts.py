"""Ends a segment: computes what is pending, and turns those nodes into `known` ones.

A node is changed in place, so whoever holds it, or a node that was passed over, stays right. No
argument is written before the call ends, so that NumPy can start the call over at any point.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from tunewright.graph.nodes import VIEWS, Node, topological_order
from tunewright.graph.tracing.cutting.liveness import live_tracers
from tunewright.graph.tracing.recording import Recording, refuse, user_frames
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.tape import settle

Compute = Callable[[Sequence[Node], Callable[[Node], NDArray[Any]], int], list[NDArray[Any]]]
"""Gives a fresh array for each node, from the array of each leaf and the count of steps traced."""

_SEGMENT_STEPS = 600


class Cutter:
    def __init__(self, recording: Recording, compute: Compute) -> None:
        self._recording, self._compute = recording, compute
        self._anchor: object = None
        self.printed = io.StringIO()

    def values(self, wanted: Sequence[Node]) -> list[NDArray[Any]]:
        """The nodes' arrays, which must not be changed."""
        pending = [node for node in wanted if not _is_at_hand(node)]
        if pending:
            self._cut(pending)
        views = [node for node in dict.fromkeys(wanted) if not _is_array(node)]
        copies = dict(zip(views, self._computed(views, 0), strict=True))
        return [copies[node] if node in copies else self.array_of(node) for node in wanted]

    def cut_if_long(self) -> None:
        """A loop is cut at the same place each time, so that its segments are alike."""
        recording = self._recording
        if recording.steps < _SEGMENT_STEPS:
            return
        place = [(frame.f_code, frame.f_lasti) for frame in user_frames()]
        if self._anchor is None or recording.steps > 4 * _SEGMENT_STEPS:
            self._anchor = place
        if place == self._anchor:
            self._cut([])
        else:
            recording.next_look = 0

    def array_of(self, leaf: Node) -> Any:
        if leaf.op == "known":
            return leaf.attribute
        if captured := self._recording.captured.get(leaf):
            return captured[0]
        return self._recording.tape.leaves[leaf.attribute].example

    def final(self, nodes: Sequence[Node]) -> list[NDArray[Any]]:
        """A fresh array for each node. One that is known already is handed over once."""
        ready: dict[Node, Node] = {}
        for node in nodes:
            source = node.operands[0] if node.op == "copy" else node
            if source.op == "known":
                ready.setdefault(source, node)
        arrays = {node: source.attribute for source, node in ready.items()}
        rest = [node for node in dict.fromkeys(nodes) if node not in arrays]
        rest += self._unused_checks(rest)
        arrays.update(zip(rest, self._computed(rest, self._recording.steps), strict=True))
        return [arrays[node] for node in nodes]

    def _cut(self, wanted: Sequence[Node]) -> None:
        recording = self._recording
        outside = [*recording.arguments, *(seen for _, seen in recording.stand_ins.values())]
        tracers = [*(each for each in outside if type(each) is ArrayTracer), *live_tracers()]
        live = (node for tracer in tracers for node in _held_by(tracer))
        roots = list(dict.fromkeys([*wanted, *(node for node in live if not _is_at_hand(node))]))
        roots += self._unused_checks(roots)
        for node, array in zip(roots, self._computed(roots, recording.steps), strict=True):
            settle(node, op="known", operands=(), attribute=array)
        # From now on only the nodes keep these arrays, so a long loop does not gather them.
        for node in set(recording.constants.values()):
            settle(node, op="known", attribute=recording.captured.pop(node)[0])
        recording.constants.clear()
        recording.steps = recording.next_look = 0

    def _unused_checks(self, roots: Sequence[Node]) -> list[Node]:
        """An index out of range must raise even if nothing reads what it picks."""
        checks, self._recording.fallible = self._recording.fallible, []
        needed = set(topological_order(roots)) if checks else set()
        return [check for check in checks if check not in needed]

    def _computed(self, nodes: Sequence[Node], steps: int) -> list[NDArray[Any]]:
        if self._recording.calls:
            refuse("a call of a kernel is not compiled beside a branch on values")
        try:
            return self._compute(nodes, self.array_of, steps) if nodes else []
        except Exception as problem:
            # It belongs to an earlier line, whose handlers are gone. NumPy will raise it there.
            refuse(f"a segment raised {type(problem).__name__}")


def _held_by(tracer: ArrayTracer) -> tuple[Node, ...]:
    lazy = tracer.selection
    return (lazy.whole, lazy.mask) if lazy else (tracer.buffer.node,)


def _is_array(node: Node) -> bool:
    return node.op in ("known", "input")


def _is_at_hand(node: Node) -> bool:
    """It takes no arithmetic."""
    while node.op in VIEWS:
        node = node.operands[0]
    return not node.operands
