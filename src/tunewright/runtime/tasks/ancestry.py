"""Tells which nodes of a growing graph come before which."""

from __future__ import annotations

from collections.abc import Iterable

_REMEMBERED = 4096
"""Forgetting older ancestors keeps the work linear. At worst a needless edge stays."""
_MASK = (1 << _REMEMBERED) - 1


class Ancestry:
    """Nodes are numbered as they are added."""

    def __init__(self) -> None:
        self._ancestors: list[int] = []
        """Bit k stands for the node that was added k before."""

    def add(self, predecessors: Iterable[int]) -> tuple[int, ...]:
        """Adds a node. Gives those of its predecessors that no other one implies, latest first."""
        node, bits, needed = len(self._ancestors), 1, []
        for other in sorted(predecessors, reverse=True):
            if not bits >> node - other & 1:
                needed.append(other)
                if node - other < _REMEMBERED:
                    bits |= self._ancestors[other] << node - other
        self._ancestors.append(bits & _MASK)
        return tuple(needed)

    def precedes(self, earlier: int, later: int) -> bool:
        return earlier < later and bool(self._ancestors[later] >> later - earlier & 1)
