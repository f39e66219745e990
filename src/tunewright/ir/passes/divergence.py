"""Finds what differs between neighbouring points of a `points` loop."""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.ir.analysis import use_counts
from tunewright.ir.nodes import Array, Loop, Print, Store, Value, walk
from tunewright.ir.passes.index_ranges import form_of


class Divergence:
    def __init__(self, points: Loop) -> None:
        self._statements = list(walk(points.body))
        self.uses = use_counts(points.body)
        self._point = points.spans[-1].start
        self.varying = {self._point}
        known = 0
        while known != len(self.varying):
            known = len(self.varying)
            self._spread()

    def _spread(self) -> None:
        varying = self.varying
        for statement in self._statements:
            if isinstance(statement, Value) and not varying.isdisjoint(statement.operands):
                varying.add(statement)
            elif isinstance(statement, Store) and statement.previous:
                varying.add(statement.previous)
            elif isinstance(statement, Loop):
                diverges = self.diverges(statement)
                varying.update(span.start for span in statement.spans if span.begin in varying)
                for carry in statement.carries:
                    # A counter stays the same in all the points that are still in the loop.
                    if carry.initial in varying or carry.following in varying:
                        varying.update((carry.current, carry.final))
                    elif diverges:
                        varying.add(carry.final)

    def diverges(self, loop: Loop) -> bool:
        """Whether points may run the body different numbers of times."""
        bounds = (value for span in loop.spans for value in (span.begin, span.end))
        return loop.condition in self.varying or not self.varying.isdisjoint(bounds)

    def is_contiguous(self, array: Array, indices: Sequence[Value]) -> bool:
        """Whether neighbouring points reach neighbouring elements, or all the same one."""
        for index, stride in zip(indices, array.strides, strict=True):
            moving = {
                term: weight for term, weight in form_of(index).items() if term in self.varying
            }
            if index in self.varying and (stride != 1 or moving != {self._point: 1}):
                return False
        return True

    @property
    def has_inner_loops(self) -> bool:
        return any(isinstance(s, Loop) and s.kind != "if" for s in self._statements)

    @property
    def allows_lanes(self) -> bool:
        return all(map(self._allows_lanes, self._statements))

    def _allows_lanes(self, statement: object) -> bool:
        match statement:
            case Print():
                return False  # Each point's lines stay together.
            case Value():
                return not any(axis.length in self.varying for axis in statement.axes)
            case Store(atomic=None):
                own_element = not self.varying.isdisjoint(statement.indices)
                return own_element or statement.value not in self.varying
            case Loop(kind="while", body=body):
                # It may wait for another point, which in the same lanes would wait for it.
                return not any(isinstance(s, Store) and s.previous for s in walk(body))
            case Loop(kind="tiles"):
                return not self.diverges(statement) or [s.size for s in statement.spans] == [1]
        return True
