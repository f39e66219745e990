"""Chooses the tile values that get scratch memory.

A value gets it if fusing it would repeat real work, or would read memory after it has changed.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from tunewright.backends.cpu.schedule.records import (
    Buffer,
    Fill,
    LoopStep,
    Nest,
    Schedule,
    Step,
    is_short,
)
from tunewright.ir.analysis import (
    ancestors,
    element_cost,
    element_stride,
    use_counts,
    volume,
    written_arrays,
)
from tunewright.ir.fusing import fresh_costs, neighbouring_stores, reads_replaced, updates_in_place
from tunewright.ir.nodes import (
    Array,
    Block,
    Fail,
    Loop,
    Print,
    Store,
    Value,
)

_CHEAP = 6
"""Up to this many instructions, computing again beats a store and a load."""
_DEAR_EPILOGUE, _MANY_ROWS = 16, 16
"""So many instructions on each of so many rows' totals are worth a loop of their own."""


class _Use(NamedTuple):
    """Where a value would be computed: in a nest, inside the loops of these reductions."""

    nest: Nest
    reductions: tuple[Value, ...]

    def hoisted(self, value: Value) -> _Use:
        reductions = self.reductions
        while reductions and not set(reductions[-1].over) & set(value.axes):
            reductions = reductions[:-1]
        return _Use(self.nest, reductions)

    def repeats(self, value: Value) -> bool:
        loops = [*self.nest.outputs[0].axes, *(axis for r in self.reductions for axis in r.over)]
        return any(axis not in value.axes and not is_short(axis) for axis in loops)


class _Place(NamedTuple):
    time: int
    loops: tuple[Loop, ...]


def stage(schedule: Schedule) -> None:
    schedule.steps = _Stager(schedule).block(schedule.definition.body, [], ())


class _Stager:
    """Walks the program backwards, so that all uses of a value are known when it is reached."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._uses: dict[Value, set[_Use]] = defaultdict(set)
        self._costs = fresh_costs(schedule.definition.body)
        self._time = 0
        self._places: dict[Nest, _Place] = {}
        self._loop_ends: dict[Loop, int] = {}
        self._writes: dict[Array, list[tuple[Nest, Store]]] = defaultdict(list)
        self._forced: set[Value] = set(schedule.turned)
        self._written = written_arrays(schedule.definition.body)
        self._use_counts = use_counts(schedule.definition.body)
        self._handed_on: dict[Value, Buffer] = {}
        self._epilogues: dict[_Use, float] = defaultdict(float)
        """The instructions that have been fused at each place so far."""

    def block(self, block: Block, closing: list[Nest], loops: tuple[Loop, ...]) -> list[Step]:
        steps: list[Step] = [self._place(nest, loops) for nest in reversed(closing)]
        for item in reversed(_gather_stores(block)):
            match item:
                case Nest():
                    steps.append(self._place(item, loops))
                case Loop():
                    steps.extend(self._loop(item, loops))
                case Value():
                    steps.append(self._value(item, loops))
                case Fail() | Print():
                    self._forced.update(item.operands)
                    steps.append(item)
        return steps[::-1]

    def _place(self, nest: Nest, loops: tuple[Loop, ...]) -> Nest:
        self._time -= 1
        self._places[nest] = _Place(self._time, loops)
        for output in nest.outputs:
            if isinstance(output, Store):
                self._writes[output.array].append((nest, output))
                if output.previous and output.previous.axes:
                    self._schedule.give_home(output.previous)
        if nest.is_atomic:
            # Atomics go one element at a time, so what they need is computed in vectors first.
            self._forced.update(root for root in nest.roots if self._costs.get(root, 0) > 1)
        if nest.defines:
            self._fuse(nest.defines, {_Use(nest, ())})
        else:
            for root in nest.roots:
                self._uses[root].add(_Use(nest, ()))
        return nest

    def _fuse(self, value: Value, uses: set[_Use]) -> None:
        if not all(map(is_short, value.over)):
            uses = {_Use(use.nest, (*use.reductions, value)) for use in uses}
        for use in uses if value.axes and not value.over else ():
            self._epilogues[use] += element_cost(value)
        for operand in value.operands:
            self._uses[operand] |= uses

    def _value(self, value: Value, loops: tuple[Loop, ...]) -> Step:
        if not value.axes and not value.over:
            return value
        if value.op == "rename":
            self._forced.update(value.operands)
        uses = {use.hoisted(value) for use in self._uses[value]}
        # Lanes are kept in registers, which costs nothing.
        cheap = 0 if any(axis.in_lanes for axis in value.axes) else _CHEAP
        repeated = len(uses) > 1 or any(
            use.repeats(value) or self._places[use.nest].loops != loops for use in uses
        )
        if (
            not value.axes
            or value in self._forced
            or (repeated and (value.over or self._costs[value] > cheap))
            or value.op in ("scan", "rename")
            or (any(self._epilogues[use] > _DEAR_EPILOGUE for use in uses) and _folds_rows(value))
            # Read twice, an index could be changed by a racing thread after it was checked.
            or (len(uses) > 1 and value.op == "load" and value.attribute in self._written)
            or (value.op == "load" and any(self._overwritten(value, use, loops) for use in uses))
        ):
            return self._place(self._schedule.give_home(value), loops)
        self._fuse(value, uses)
        return value

    def _overwritten(self, load: Value, use: _Use, loops: tuple[Loop, ...]) -> bool:
        place = self._places[use.nest]
        entered = place.loops[len(loops) :]
        # Inside a loop, a write that comes later in the body precedes the next iteration's read.
        until = self._loop_ends[entered[0]] if entered else place.time
        return any(
            self._places[nest].time <= until
            and (entered or nest is not use.nest or not updates_in_place(store, load, nest.roots))
            for nest, store in self._writes[load.attribute]
        )

    def _loop(self, loop: Loop, loops: tuple[Loop, ...]) -> list[Step]:
        self._time -= 1
        self._loop_ends[loop] = self._time
        homes = self._schedule.homes
        # The largest go first, since only those that come later may need a copy.
        tiles = sorted(
            (c for c in loop.carries if c.current.axes), key=lambda c: -volume(c.current.axes)
        )
        copies, closing = [], []
        for position, carry in enumerate(tiles):
            buffer = Buffer(carry.current.dtype, carry.current.axes)
            if carry.final in self._handed_on:
                buffer = self._handed_on[carry.final]
            homes[carry.current] = homes[carry.final] = buffer
            following = carry.following
            if reads_replaced(carry, tiles[:position], loop):
                following = Value("broadcast", (following,), following.dtype, following.axes)
                self._forced.add(following)
                copies.append(following)
            closing.append(Nest([Fill(buffer, following)]))
        body = self.block([*loop.body, *copies], closing, (*loops, loop))
        opening = []
        for carry in tiles:
            if self._is_spent(carry.initial, loops):
                self._handed_on[carry.initial] = homes[carry.current]
            else:
                opening.append(
                    self._place(Nest([Fill(homes[carry.current], carry.initial)]), loops)
                )
        return [LoopStep(loop, body, loop.spans), *opening]

    def _is_spent(self, initial: Value, loops: tuple[Loop, ...]) -> bool:
        """Whether it is the result of a loop in the same block, which nothing else reads."""
        block = loops[-1].body if loops else self._schedule.definition.body
        finals = (c.final for s in block if isinstance(s, Loop) for c in s.carries)
        return initial in finals and self._use_counts[initial] == 1


def _folds_rows(value: Value) -> bool:
    """Whether it reduces many rows along memory, and so gives its totals one at a time."""
    if len(value.over) != 1 or len(value.axes) != 1:
        return False
    (along,), (rows,) = value.over, value.axes
    if along.static or rows.in_lanes or rows.hint < _MANY_ROWS:
        return False
    terms = ancestors(value.operands, lambda term: along in term.axes)
    loads = [term for term in terms if term.op == "load" and {along, rows} <= set(term.axes)]
    strides = {element_stride(load.attribute, load.indices, along) for load in loads}
    return strides == {1}


def _gather_stores(block: Block) -> list[Value | Loop | Nest | Fail | Print]:
    """Turns stores into nests. Neighbours with the same axes share one, at the last one's place."""
    nests = {run[-1]: Nest([*run]) for run in neighbouring_stores(block)}
    items = (nests.get(each) if isinstance(each, Store) else each for each in block)
    return [item for item in items if item]
