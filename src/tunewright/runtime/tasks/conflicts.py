"""Finds the earlier nodes that a read or a write must wait for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

_MOST_RECORDS = 160


class Access(NamedTuple):
    memory: int
    low: int
    high: int
    writes: bool


_Record: TypeAlias = tuple[int, int, int]
"""Two bounds, and a node."""


class Conflicts:
    """`join` adds a node that does nothing but wait for the given ones."""

    def __init__(self, join: Callable[[Iterable[int]], int]) -> None:
        self._join = join
        self._reads: dict[int, list[_Record]] = defaultdict(list)
        self._writes: dict[int, list[_Record]] = defaultdict(list)

    def before(self, accesses: Iterable[Access]) -> set[int]:
        found: set[int] = set()
        for memory, low, high, writes in accesses:
            records = self._writes[memory] + self._reads[memory] if writes else self._writes[memory]
            found.update([node for start, end, node in records if start < high and low < end])
        return found

    def record(self, nodes: Sequence[tuple[int, Sequence[Access]]]) -> None:
        """Takes in nodes that wait for what `before` gave them, and not for each other."""
        written = sorted(access for _, accesses in nodes for access in accesses if access.writes)
        # Whatever meets a record that a write covers also meets that write, which came after it.
        for memory, low, high, _ in _merged(written):
            for table in (self._reads, self._writes):
                table[memory] = [r for r in table[memory] if r[0] < low or r[1] > high]
        for node, accesses in nodes:
            for memory, low, high, writes in accesses:
                records = (self._writes if writes else self._reads)[memory]
                if len(records) >= _MOST_RECORDS:
                    lows, highs, older = zip(*records[: _MOST_RECORDS // 2], strict=True)
                    records[: _MOST_RECORDS // 2] = [(min(lows), max(highs), self._join(older))]
                records.append((low, high, node))


def _merged(accesses: Sequence[Access]) -> list[Access]:
    merged: list[Access] = []
    for each in accesses:
        if merged and merged[-1].memory == each.memory and each.low <= merged[-1].high:
            merged[-1] = merged[-1]._replace(high=max(merged[-1].high, each.high))
        else:
            merged.append(each)
    return merged
