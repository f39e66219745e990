"""Any one execution of a statement: an iteration of each loop around it, and an element of a tile.

Its facts admit every execution that can happen. Data can be anything.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import z3

from tunewright.ir.analysis import ancestors
from tunewright.ir.nodes import Array, Axis, Block, Definition, Fail, Loop, Span, Store, Value, walk
from tunewright.proofs import terms
from tunewright.proofs.symbols import Symbols
from tunewright.proofs.terms import Formula, Term, all_equal, every, least, within

Point = Mapping[Axis, Formula]


class Site(NamedTuple):
    access: Value | Store
    loops: tuple[Loop, ...]
    guards: tuple[Value, ...]
    """Conditions that would have stopped the kernel before it."""

    @property
    def array(self) -> Array:
        return array_of(self.access)


def array_of(access: Value | Store) -> Array:
    array: Array = access.array if isinstance(access, Store) else access.attribute
    return array


def guard_of(statement: object) -> Value | None:
    """The condition of a failing assertion. Bounds checks do not count: none may ever fail."""
    if isinstance(statement, Loop) and statement.kind == "if":
        fails = (each for each in statement.body if isinstance(each, Fail))
        return statement.condition if any(each.error != "bounds" for each in fails) else None
    return None


def sites_in(
    block: Block, loops: tuple[Loop, ...] = (), guards: tuple[Value, ...] = ()
) -> Iterator[Site]:
    for statement in block:
        if isinstance(statement, Loop):
            yield from sites_in(statement.body, (*loops, statement), guards)
            guards += tuple(filter(None, [guard_of(statement)]))
        elif isinstance(statement, Store) or (
            isinstance(statement, Value) and statement.op == "load"
        ):
            yield Site(statement, loops, guards)


class Grid(Protocol):
    """How a back end shrinks the tiles of a parallel loop at run time."""

    def granule(self, span: Span) -> int: ...

    def sizes(self, loop: Loop, run: Execution) -> Mapping[Span, Formula]:
        """Those that a launch really has."""


class Code:
    """A definition, with the variables that its executions share."""

    def __init__(self, definition: Definition, symbols: Symbols, grid: Grid | None = None) -> None:
        self.definition, self.symbols, self.grid = definition, symbols, grid
        self.sites = list(sites_in(definition.body))
        loops = [each for each in walk(definition.body) if isinstance(each, Loop)]
        self.carries = {
            value: (loop, carry)
            for loop in loops
            for carry in loop.carries
            for value in (carry.current, carry.final)
        }

    def reach(self, site: Site) -> tuple[Execution, Point]:
        """An element at which the access touches memory."""
        run = Execution(self, site.loops)
        run.facts += [z3.Not(run.formula(guard)) for guard in site.guards]
        point = run.element(site.access.axes)
        if site.access.mask:
            run.facts.append(run.formula(site.access.mask, point))
        return run, point


class Tile(NamedTuple):
    loop: Loop
    span: Span
    variable: Formula
    """The tile's number if the size is fixed, and otherwise its start."""
    start: Formula
    size: int | Formula
    begin: Formula
    end: Formula


class Execution:
    def __init__(self, code: Code, loops: Sequence[Loop] = ()) -> None:
        self.code = code
        self.facts: list[Formula] = []
        self.given: list[Formula] = []
        """What holds of tile sizes that are chosen at run time."""
        self.tiles: list[Tile] = []
        self.positions: list[tuple[Axis, Formula]] = []
        self.witnesses: list[Formula] = []
        """Lanes that show that a branch is taken."""
        self._terms: dict[Hashable, Term] = {}
        for loop in loops:
            self.enter(loop)

    def fork(self) -> Execution:
        twin = copy.copy(self)
        vars(twin).update({k: copy.copy(v) for k, v in vars(self).items() if k != "code"})
        return twin

    @property
    def conditions(self) -> Formula:
        return every([*self.given, *self.facts])

    def enter(self, loop: Loop) -> None:
        for span in loop.spans:
            self._enter_tile(loop, span)
        test = loop.condition
        if test and test.op == "reduce" and test.attribute == "bitwise_or":
            known = len(self.positions)
            self.facts.append(self.formula(test.operands[0], self.element(test.over)))
            self.witnesses += [position for _, position in self.positions[known:]]
            del self.positions[known:]
        elif test:
            self.facts.append(self.formula(test))

    def _enter_tile(self, loop: Loop, span: Span) -> None:
        symbols, grid = self.code.symbols, self.code.grid
        begin, end = self.term(span.begin), self.term(span.end)
        size = most = 1 if loop.kind == "points" else span.size
        granule = grid.granule(span) if grid and loop.parallel else size or 1
        if size == granule:
            variable = symbols.fresh("tile")
            start = begin.formula + size * variable
        else:
            size, variable = granule * symbols.fresh("granules"), symbols.fresh("start")
            start = variable
            self.given += [size >= granule, *([size <= most] if most else [])]
            self.given += [(start - begin.formula) % granule == 0] if granule > 1 else []
        self.facts += [start >= begin.formula, start < end.formula]
        self.tiles.append(Tile(loop, span, variable, start, size, begin.formula, end.formula))
        self._terms[span.start,] = Term(start, begin.low, max(end.high, begin.low))
        if span.axis.static is None:
            length = least(end.formula - start, size)
            self._terms[span.axis.length,] = Term(length, 1, most or end.high - begin.low)

    def loosened(self) -> tuple[Execution, Callable[[], list[Formula]]]:
        """One that knows of its tiles only how long they can be, and what ties it to this one."""
        loose, ties = Execution(self.code), []
        for span in (tile.span for tile in self.tiles):
            for value in (span.start, span.axis.length):
                if real := self._terms.get((value,)) if value.op == "bound" else None:
                    own = self.code.symbols.fresh("start" if value is span.start else "length")
                    loose._terms[value,] = real._replace(formula=own)
                    loose.facts.append(z3.And(own >= real.low, own <= real.high))
                    ties.append(own == real.formula)
        return loose, lambda: [*ties, self.conditions, *self.realism()]

    def element(self, axes: Sequence[Axis]) -> dict[Axis, Formula]:
        point = {axis: self.code.symbols.fresh("at") for axis in axes}
        self.positions += point.items()
        self.facts += [within(at, self.formula(axis.length)) for axis, at in point.items()]
        return point

    def indices(self, access: Value | Store, point: Point) -> list[Formula]:
        return [self.formula(index, point) for index in access.indices]

    def formula(self, value: Value, point: Point | None = None) -> Formula:
        return self.term(value, point).formula

    def term(self, value: Value, point: Point | None = None) -> Term:
        at = point or {}

        def key(part: Value) -> Hashable:
            return (part, *(at[axis].get_id() for axis in part.axes))

        def follows(part: Value) -> bool:
            whole = all(each.dtype.kind in "biu" for each in (part, *part.operands))
            return whole and part.op in terms.MODELLED and key(part) not in self._terms

        for part in ancestors([value], follows):
            if follows(part):
                found = terms.apply(
                    part.op, [self._terms[key(o)] for o in part.operands], part.dtype
                )
                self._terms[key(part)] = found or self._anything(part)
            elif key(part) not in self._terms:
                self._terms[key(part)] = self._source(part, at)
        return self._terms[key(value)]

    def _source(self, value: Value, point: Point) -> Term:
        if value.op == "constant":
            return terms.converted(terms.number(int(value.known)), value.dtype)
        if value.op in ("scalar", "extent"):
            return terms.converted(self.code.symbols.size(value), value.dtype)
        if value.op == "iota":
            return Term(point[value.axes[0]], 0, max(self.term(value.axes[0].length).high, 0))
        if value.op == "rename":
            (source,) = value.operands
            return self.term(
                source, dict(zip(source.axes, map(point.get, value.axes), strict=True))
            )
        loop, carry = self.code.carries.get(value, (None, None))
        if loop and carry and loop.kind == "if" and loop.condition:
            if value is carry.current:
                return self.term(carry.initial, point)
            parts = [self.term(v, point) for v in (loop.condition, carry.following, carry.initial)]
            return terms.apply("where", parts, value.dtype) or self._anything(value)
        return self._anything(value)

    def _anything(self, value: Value) -> Term:
        variable = self.code.symbols.opaque()
        if value.dtype.kind == "b":
            return Term(variable != 0)
        low, high = terms.range_of(value.dtype)
        self.given.append(z3.And(variable >= low, variable <= high))
        return Term(variable, low, high)

    def beside(self, other: Execution) -> Formula:
        """Within one run of a loop, all tiles have one size, and any two are the same or apart."""
        facts, pairs = [], self.shared_tiles(other)
        for n, (a, b) in enumerate(pairs):
            if not isinstance(a.size, int):
                outer = [x.variable == y.variable for x, y in pairs[:n] if x.loop is not a.loop]
                gap = terms.greatest(a.start - b.start, b.start - a.start)
                regular = z3.And(a.size == b.size, z3.Or(gap == 0, gap >= a.size))
                facts.append(z3.Implies(every(outer), regular))
        return every(facts)

    def shared_tiles(self, other: Execution) -> list[tuple[Tile, Tile]]:
        return [(a, b) for a, b in zip(self.tiles, other.tiles, strict=False) if a.span is b.span]

    def is_same(self, other: Execution) -> Formula:
        """For two executions of one statement."""
        mine, theirs = (
            [*(tile.variable for tile in run.tiles), *(at for _, at in run.positions)]
            for run in (self, other)
        )
        return all_equal(mine, theirs)

    def realism(self) -> list[Formula]:
        """The facts about tiles that proofs do without, since they are not linear."""
        facts = []
        for tile in self.tiles:
            if not isinstance(tile.size, int):
                facts.append((tile.start - tile.begin) % tile.size == 0)
                if self.code.grid:
                    facts.append(tile.size == self.code.grid.sizes(tile.loop, self)[tile.span])
        return facts

    def starts(self, prefix: str = "") -> dict[str, Formula]:
        return {f"{prefix}start of {tile.span.axis.name}": tile.start for tile in self.tiles}
