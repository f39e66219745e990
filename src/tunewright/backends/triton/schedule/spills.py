"""Finds the values that must go through scratch memory once some axes are rolled.

Any other value along a rolled axis is computed afresh, chunk by chunk, wherever it is used.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tunewright.backends.triton.schedule.blocks import Blocks
from tunewright.ir.analysis import is_affine
from tunewright.ir.nodes import Axis, Block, Loop, Statement, Store, Value, walk


class _Use(NamedTuple):
    user: Statement
    position: int
    loops: tuple[Loop, ...]
    nest: tuple[Axis, ...]
    """The rolled axes whose loops are open, outermost first."""


def values_to_spill(body: Block, blocks: Blocks) -> set[Value]:
    return _Finder(body, blocks).run()


class _Finder:
    def __init__(self, body: Block, blocks: Blocks) -> None:
        self._blocks = blocks
        self._statements = list(walk(body))
        self._positions = {statement: n for n, statement in enumerate(self._statements)}
        self._stores = [each for each in self._statements if isinstance(each, Store)]
        self._around: dict[Statement, tuple[Loop, ...]] = defaultdict(tuple)
        self._ends: dict[Loop, int] = {}
        self._uses: dict[Value, set[_Use]] = defaultdict(set)
        for loop in (each for each in self._statements if isinstance(each, Loop)):
            inside = (*self._around[loop], loop)
            self._around.update(dict.fromkeys(loop.body, inside))
            self._ends[loop] = end = self._positions[loop] + len(list(walk(loop.body)))
            for carry in loop.carries:
                nest = blocks.rolled_of(carry.current.axes)
                self._uses[carry.initial].add(self._use(loop, nest))
                self._uses[carry.following].add(_Use(loop, end, inside, nest))

    def run(self) -> set[Value]:
        spilled, rolled_of = set(), self._blocks.rolled_of
        for statement in reversed(self._statements):
            if isinstance(statement, Store):
                self._pass_on(statement, [self._use(statement, rolled_of(statement.axes))])
            elif isinstance(statement, Value):
                source = statement.operands[0] if statement.op == "rename" else statement
                uses: Iterable[_Use] = [self._use(statement, rolled_of(source.axes))]
                if self._must_spill(statement):
                    spilled.add(statement)
                elif rolled_of(statement.axes):
                    uses = self._uses[statement]
                inner = rolled_of(statement.over)
                self._pass_on(statement, [use._replace(nest=(*use.nest, *inner)) for use in uses])
        return spilled

    def _use(self, user: Statement, nest: tuple[Axis, ...]) -> _Use:
        return _Use(user, self._positions[user], self._around[user], nest)

    def _pass_on(self, statement: Statement, uses: list[_Use]) -> None:
        for operand in statement.operands:
            self._uses[operand].update(uses)

    def _must_spill(self, value: Value) -> bool:
        blocks = self._blocks
        if value.op == "rename":
            before, after = value.operands[0].axes, value.axes
            differ = any(
                blocks.sizes[a] != blocks.sizes[b] for a, b in zip(before, after, strict=True)
            )
            return differ or bool(blocks.rolled_of((*before, *after)))
        if not blocks.rolled_of(value.axes):
            return False
        if value.op == "scan" and value.attribute[1] in blocks.rolled:
            return True
        if value.op == "load":
            return any(self._is_stale(value, use) for use in self._uses[value])
        return bool(value.over) and any(self._repeats(value, use) for use in self._uses[value])

    def _entered(self, value: Value, use: _Use) -> list[Loop]:
        return [loop for loop in use.loops if loop not in self._around[value]]

    def _repeats(self, value: Value, use: _Use) -> bool:
        """Whether a loop that the value does not depend on would be around its own."""
        own = self._blocks.rolled_of(value.axes)
        innermost = max(n for n, axis in enumerate(use.nest) if axis in own)
        return innermost >= len(own) or any(each.kind != "if" for each in self._entered(value, use))

    def _is_stale(self, load: Value, use: _Use) -> bool:
        last = max([use.position, *(self._ends[loop] for loop in self._entered(load, use))])
        return any(
            store.array is load.attribute
            and self._positions[load] < self._positions[store] <= last
            and not (store is use.user and self._is_in_place(load, store, use))
            for store in self._stores
        )

    def _is_in_place(self, load: Value, store: Store, use: _Use) -> bool:
        """Whether each chunk of the store overwrites just what that chunk alone has loaded."""
        moving = [index for index in load.indices if index.axes]
        distinct = all(is_affine(i) and len(i.axes) == 1 and all(i.slopes.values()) for i in moving)
        covered = {axis for index in moving for axis in index.axes} == {*store.axes}
        once = use.nest == self._blocks.rolled_of(store.axes) and not self._entered(load, use)
        return load.indices == store.indices and distinct and covered and once
