"""Chooses the values that get a home in memory, and orders the steps that fill and use them.

A value gets one if several invocations must combine to make it, if computing it at each use would
repeat real work, or if that would read memory after it has changed.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from tunewright.backends.webgpu.knobs import Knobs
from tunewright.backends.webgpu.schedule.products import plan_product
from tunewright.backends.webgpu.schedule.records import (
    Buffer,
    Fill,
    Fold,
    LoopStep,
    Nest,
    Schedule,
    Step,
)
from tunewright.backends.webgpu.schedule.spreads import (
    memory_order,
    spread_fold,
    spread_tile,
    unrolled_terms,
)
from tunewright.backends.webgpu.schedule.uniformity import steering_values
from tunewright.ir.analysis import volume, written_arrays
from tunewright.ir.fusing import fresh_costs, neighbouring_stores, reads_replaced, updates_in_place
from tunewright.ir.nodes import Array, Axis, Block, Fail, Loop, Print, Store, Value, walk

_CHEAP = 12
"""Up to this many instructions, computing again beats a write, a barrier and a read."""
_CHEAP_IF_SMALL = 48
"""The same for a tile with no more elements than the team has invocations."""


class _Use(NamedTuple):
    """Where a value would be computed: in a step, inside the loops of these reductions."""

    step: Nest | Fold
    axes: frozenset[Axis]
    """Those over which the step goes in loops, or with several invocations."""
    reductions: tuple[Value, ...] = ()

    def hoisted(self, value: Value) -> _Use:
        reductions = self.reductions
        while reductions and not set(reductions[-1].over) & set(value.axes):
            reductions = reductions[:-1]
        return self._replace(reductions=reductions)

    def repeats(self, value: Value) -> bool:
        inner = {a for r in self.reductions for a in r.over if a not in unrolled_terms(r)}
        return volume((self.axes | inner) - set(value.axes)) > 1


class _Place(NamedTuple):
    time: int
    loops: tuple[Loop, ...]


def stage(block: Block, team: int, knobs: Knobs) -> Schedule:
    schedule = Schedule(team)
    schedule.steps = _Stager(block, schedule, knobs).block(block, [], ())
    return schedule


class _Stager:
    """Walks the program backwards, so that all uses of a value are known when it is reached."""

    def __init__(self, block: Block, schedule: Schedule, knobs: Knobs) -> None:
        self._homes, self._team, self._knobs = schedule.homes, schedule.team, knobs
        self._uses: dict[Value, set[_Use]] = defaultdict(set)
        self._costs = fresh_costs(block)
        self._written = written_arrays(block)
        self._steering = steering_values(block)
        self._finals = {c.final for s in walk(block) if isinstance(s, Loop) for c in s.carries}
        self._forced: set[Value] = set()
        self._time = 0
        self._places: dict[Nest | Fold, _Place] = {}
        self._loop_ends: dict[Loop, int] = {}
        self._writes: dict[Array, list[tuple[Nest, Store]]] = defaultdict(list)

    def block(self, block: Block, closing: list[Fill], loops: tuple[Loop, ...]) -> list[Step]:
        steps: list[Step] = [self._fill(fill, loops) for fill in reversed(closing)]
        runs = {run[-1]: run for run in neighbouring_stores(block)}
        for statement in reversed(block):
            match statement:
                case Store() if statement in runs:
                    steps.append(self._stores(runs[statement], loops))
                case Loop():
                    steps += self._loop(statement, loops)
                case Value():
                    steps += self._value(statement, loops)
                case Fail() | Print():
                    self._forced.update(operand for operand in statement.operands if operand.axes)
                    steps.append(statement)
        return steps[::-1]

    # Steps

    def _place(self, step: Nest | Fold, roots: list[Value], loops: tuple[Loop, ...]) -> None:
        self._time -= 1
        self._places[step] = _Place(self._time, loops)
        for root in roots:
            self._uses[root].add(_Use(step, frozenset(step.spread.lanes)))

    def _stores(self, stores: list[Store], loops: tuple[Loop, ...]) -> Nest:
        order = memory_order(stores[0].axes, stores)
        nest = Nest([*stores], spread_tile(order, self._team))
        for store in stores:
            self._writes[store.array].append((nest, store))
            if store.previous:
                self._homes[store.previous] = Buffer(store.previous.dtype, order)
        self._place(nest, nest.roots, loops)
        return nest

    def _fill(self, fill: Fill, loops: tuple[Loop, ...]) -> Nest:
        nest = Nest([fill], spread_tile(fill.buffer.axes, self._team))
        self._place(nest, nest.roots, loops)
        return nest

    def _give_home(self, value: Value, loops: tuple[Loop, ...]) -> Nest | Fold:
        order = memory_order(value.axes, [value])
        buffer = self._homes[value] = Buffer(value.dtype, order)
        product = plan_product(value, order, self._team, self._knobs.registers)
        if (value.over and not product) or value.op == "scan":
            along = value.over or (value.attribute[1],)
            fold = Fold(value, spread_fold(value, along, self._team))
            self._place(fold, [*value.operands], loops)
            return fold
        nest = Nest([Fill(buffer, value)], spread_tile(order, self._team), value, product)
        self._place(nest, [], loops)
        self._fuse(value, {_Use(nest, frozenset(nest.spread.lanes))})
        return nest

    # Values

    def _value(self, value: Value, loops: tuple[Loop, ...]) -> list[Step]:
        if not value.axes:
            if value.over or (self._team > 1 and self._must_be_agreed(value)):
                return [self._give_home(value, loops)]
            return [value]
        uses = {use.hoisted(value) for use in self._uses[value]}
        if value in self._forced or self._needs_home(value, uses, loops):
            return [self._give_home(value, loops)]
        self._fuse(value, uses)
        return []

    def _must_be_agreed(self, scalar: Value) -> bool:
        """Barriers need control flow that is provably uniform, so one invocation reads for all."""
        return scalar.op == "load" and (
            scalar.attribute in self._written or scalar in self._steering
        )

    def _needs_home(self, value: Value, uses: set[_Use], loops: tuple[Loop, ...]) -> bool:
        repeated = len(uses) > 1 or any(
            use.repeats(value) or self._places[use.step].loops != loops for use in uses
        )
        if value.over:
            return repeated or not all(self._joins(value, use) for use in uses)
        may_change = value.op == "load" and value.attribute in self._written
        # Read twice, an index could be changed by a racing group after it was checked.
        if may_change and (len(uses) > 1 or any(self._overwritten(value, u, loops) for u in uses)):
            return True
        if value.op == "multiply" and value.dtype.kind == "f" and len(uses) > 1:
            return True  # A driver could fuse one copy with a sum, and round the other.
        if value.op == "rename":
            return repeated or value.operands[0] not in self._finals
        cheap = _CHEAP_IF_SMALL if volume(value.axes) <= self._team else _CHEAP
        return value.op == "scan" or (repeated and self._costs[value] > cheap)

    def _joins(self, reduction: Value, use: _Use) -> bool:
        """Whether it can run inside the step that uses it. A product makes that its epilogue."""
        step, side = use.step, self._knobs.registers
        if plan_product(reduction, reduction.axes, self._team, side):
            if not isinstance(step, Nest) or step.product or use.reductions:
                return False
            if set(step.axes) == set(reduction.axes):
                order = [*step.spread.unrolled, *step.spread.lanes]
                step.product = plan_product(reduction, order, self._team, side)
            return step.product is not None
        fold = Fold(reduction, spread_fold(reduction, reduction.over, self._team))
        # Only a step of its own has an accumulator for each unrolled result, in one loop.
        shares_terms = volume(fold.spread.unrolled) > 1
        is_straight = len(unrolled_terms(reduction)) == len(reduction.over)
        return fold.sharers == 1 and (is_straight or not shares_terms)

    def _fuse(self, value: Value, uses: set[_Use]) -> None:
        for operand in value.operands:
            for use in uses:
                product = use.step.product if isinstance(use.step, Nest) else None
                if value.op == "rename" or (product and product.dot is value):
                    use = _Use(use.step, frozenset(operand.axes))
                elif value.over:
                    use = use._replace(reductions=(*use.reductions, value))
                self._uses[operand].add(use)

    def _overwritten(self, load: Value, use: _Use, loops: tuple[Loop, ...]) -> bool:
        place = self._places[use.step]
        entered = place.loops[len(loops) :]
        # Inside a loop, a write that comes later in the body precedes the next iteration's read.
        until = self._loop_ends[entered[0]] if entered else place.time
        return any(
            self._places[nest].time <= until
            and (entered or nest is not use.step or not updates_in_place(store, load, nest.roots))
            for nest, store in self._writes[load.attribute]
        )

    # Loops

    def _loop(self, loop: Loop, loops: tuple[Loop, ...]) -> list[Step]:
        self._time -= 1
        self._loop_ends[loop] = self._time
        # The largest go first, since only those that come later may need a copy.
        tiles = sorted(
            (c for c in loop.carries if c.current.axes), key=lambda c: -volume(c.current.axes)
        )
        copies, opening, closing = [], [], []
        for position, carry in enumerate(tiles):
            following = carry.following
            buffer = Buffer(following.dtype, memory_order(carry.current.axes, [following]))
            self._homes[carry.current] = self._homes[carry.final] = buffer
            if reads_replaced(carry, tiles[:position], loop):
                following = Value("broadcast", (following,), following.dtype, following.axes)
                self._forced.add(following)
                copies.append(following)
            opening.append(Fill(buffer, carry.initial))
            closing.append(Fill(buffer, following))
        body = self.block([*loop.body, *copies], closing, (*loops, loop))
        return [LoopStep(loop, body), *(self._fill(fill, loops) for fill in opening)]
