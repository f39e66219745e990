"""Follows a kernel's stores back to the sums that they hold, and those to their terms."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import z3

from tunewright.ir.analysis import ancestors
from tunewright.ir.nodes import Array, Loop, Store, Value
from tunewright.ir.ops import POINTWISE
from tunewright.proofs.execution import Code, Point, Site
from tunewright.proofs.preconditions import chunk_length
from tunewright.proofs.terms import Formula, variables_in

_ADDITIVE = ("add", "subtract", "cast", "broadcast")


class Route(NamedTuple):
    """The way from a term to its sum."""

    term: Value
    """A dot, a sum over axes, or a product that a loop adds up."""
    factors: tuple[Value, ...]
    loops: tuple[Loop, ...] = ()
    last_only: tuple[Loop, ...] = ()
    """Those in which each iteration replaces the sum."""
    renames: tuple[Value, ...] = ()
    """What gives the sum other axes on its way to the store, outermost first."""

    @property
    def loads(self) -> list[Value]:
        found = (v for factor in self.factors for v in ancestors([factor], _is_elementwise))
        return [value for value in found if value.op == "load"]

    @property
    def is_plain_product(self) -> bool:
        bare = (ancestors([f], lambda v: v.op in ("cast", "broadcast"))[0] for f in self.factors)
        return [value.op for value in bare] == ["load", "load"]


class Pattern(NamedTuple):
    """A sum as `einsum` would spell it: the result first, with a letter for each dimension.

    An index that no loop moves is spelt as itself, and one that numbers chunks as `*`.
    """

    arrays: tuple[Array, ...]
    letters: tuple[tuple[str, ...], ...]
    ordinal: int = 0
    """Which of one store's sums with this spelling it is."""


class Delivery:
    """Any one term on its way to any one element."""

    def __init__(self, code: Code, site: Site, route: Route) -> None:
        self.site, self.route = site, route
        self.store_run, point = code.reach(site)
        self.run = run = self.store_run.fork()
        for loop in route.loops:
            run.enter(loop)
        run.facts += [t.start + t.size >= t.end for t in run.tiles if t.loop in route.last_only]
        inner: Point = point
        for rename in route.renames:
            inner = dict(zip(rename.operands[0].axes, (inner[a] for a in rename.axes), strict=True))
        inner, loads = {**inner, **run.element(route.term.over)}, route.loads
        self.arrays = (site.array, *(load.attribute for load in loads))
        self.indices = [run.indices(site.access, point), *(run.indices(v, inner) for v in loads)]
        run.facts += [run.formula(load.mask, inner) for load in loads if load.mask]
        self.chunks = [chunk_length(index) for index in site.access.indices]
        self.movers: dict[str, frozenset[str]] = {}
        """For each letter, the variables of the loops that move it."""
        self.letters = tuple(
            tuple("*" if not n and self.chunks[d] else self._letter(i) for d, i in enumerate(each))
            for n, each in enumerate(self.indices)
        )

    def again(self) -> Delivery:
        return Delivery(self.run.code, self.site, self.route)

    def movers_of(self, formula: Formula) -> frozenset[str]:
        """A position in a tile counts as the tile's loop."""
        owners = {str(tile.variable): str(tile.variable) for tile in self.run.tiles}
        tiles = {tile.span.axis: str(tile.variable) for tile in self.run.tiles}
        owners |= {str(at): tiles.get(axis, str(at)) for axis, at in self.run.positions}
        return frozenset(owners[name] for name in variables_in(formula) if name in owners)

    def _letter(self, index: Formula) -> str:
        if not (movers := self.movers_of(index)):
            return f"({z3.simplify(index)})"
        known = next((letter for letter, own in self.movers.items() if own == movers), None)
        letter = known or chr(ord("i") + len(self.movers))
        self.movers[letter] = movers
        return letter

    def uses(self) -> dict[str, list[tuple[Formula, Value]]]:
        """For each letter, the indices that have it, with their extents."""
        found = defaultdict(list)
        for array, letters, indices in zip(self.arrays, self.letters, self.indices, strict=True):
            for letter, index, extent in zip(letters, indices, array.shape, strict=True):
                if letter in self.movers:
                    found[letter].append((index, extent))
        return found

    def coordinates(self) -> dict[str, Formula]:
        return {letter: uses[0][0] for letter, uses in self.uses().items()}


def accumulates(store: Store) -> bool:
    """Whether it adds to what the element holds."""
    if store.atomic:
        return store.atomic == "add"
    parts = ancestors([store.value], lambda value: value.op in _ADDITIVE)
    return any(
        part.op == "load" and part.attribute is store.array and part.indices == store.indices
        for part in parts
    )


def may_carry_on(store: Store, code: Code) -> bool:
    """Whether earlier iterations can have a part in the value, in whatever way."""
    return any(
        (value.op == "load" and value.attribute is store.array)
        or (value in code.carries and code.carries[value][1].current is value)
        for value in _sources(store.value, code)
    )


def deliveries_in(code: Code) -> dict[Pattern, list[Delivery]]:
    found = defaultdict(list)
    for site in code.sites:
        if not isinstance(site.access, Store) or site.access.atomic not in (None, "add"):
            continue
        seen: Counter[Pattern] = Counter()
        for routes in _sums_in(site.access.value, code):
            deliveries = [Delivery(code, site, route) for route in routes]
            patterns = [Pattern(each.arrays, each.letters) for each in deliveries]
            for pattern, delivery in zip(patterns, deliveries, strict=True):
                found[pattern._replace(ordinal=seen[pattern])].append(delivery)
            seen.update(set(patterns))
    return found


def _is_elementwise(value: Value) -> bool:
    return value.op in POINTWISE or value.op in _ADDITIVE


def _sums_in(stored: Value, code: Code) -> Iterator[list[Route]]:
    """Each sum that goes into the value, whatever elementwise work follows it."""
    roots: list[tuple[Value, tuple[Value, ...]]] = [(stored, ())]
    done = set(roots)
    for root, renames in roots:
        parts = ancestors([root], lambda value: value.op in _ADDITIVE)
        leaves = [part for part in parts if part.op not in _ADDITIVE]
        routes = (route for leaf in leaves for route in _routes(leaf, code, in_loop=False))
        yield [route._replace(renames=renames) for route in routes]
        for leaf in leaves:
            passed = (*renames, leaf) if leaf.op == "rename" else renames
            for operand in leaf.operands if _is_elementwise(leaf) or leaf.op == "rename" else ():
                roots += [] if (operand, passed) in done else [(operand, passed)]
                done.add((operand, passed))


def _paired_routes(dot: Value) -> list[Route]:
    """Each word holds two factors, as `low & 0xFFFF | high << 16`."""
    words = [word.operands for word in dot.operands if word.op == "bitwise_or"]
    shapes = [[(half.op, half.operands[-1].known) for half in word] for word in words]
    if shapes != 2 * [[("bitwise_and", 0xFFFF), ("left_shift", 16)]]:
        return []
    return [Route(dot, tuple(word[n].operands[0] for word in words)) for n in range(2)]


def _routes(value: Value, code: Code, *, in_loop: bool) -> list[Route]:
    if value.op == "dot":
        return _paired_routes(value) if value.attribute else [Route(value, value.operands)]
    if value.op == "reduce" and value.attribute == "add":
        (term,) = value.operands
        return [Route(value, term.operands if term.op == "multiply" else (term,))]
    if in_loop and value.op in ("multiply", "fma"):
        route = Route(value, value.operands[:2])
        if route.is_plain_product:
            return [route]
        scaled = [_routes(factor, code, in_loop=True) for factor in route.factors]
        return [] if all(scaled) else scaled[0] + scaled[1]
    loop, carry = code.carries.get(value, (None, None))
    if not loop or not carry or value is not carry.final or loop.kind not in ("tiles", "if"):
        return []
    addends = _addends(carry.following, carry.current, code)
    if addends is None:
        return []
    kept = carry.current in addends
    initial = _addends(carry.initial, carry.current, code) or []
    before = [route for part in initial for route in _routes(part, code, in_loop=in_loop)]
    if not kept and (before or loop.kind == "if"):
        return []
    inside = [
        route._replace(loops=(loop, *route.loops), last_only=route.last_only + (loop,) * (not kept))
        for addend in addends
        for route in _routes(addend, code, in_loop=True)
    ]
    return [*before, *inside]


def _addends(root: Value, current: Value, code: Code) -> list[Value] | None:
    """The parts of a running sum, which may be rescaled. None if it is something else."""

    def holds_sum(value: Value) -> bool:
        return current in _sources(value, code)

    addends, pending, running = [], [root], 0
    while pending:
        value = pending.pop()
        loop, carry = code.carries.get(value, (None, None))
        if value.op in _ADDITIVE:
            pending += value.operands
        elif value.op in ("multiply", "fma") and sum(map(holds_sum, value.operands[:2])) == 1:
            pending += [*filter(holds_sum, value.operands[:2]), *value.operands[2:]]
        elif value.op == "fma":
            addends.append(value)
            pending.append(value.operands[2])
        elif value is current or not holds_sum(value):
            addends.append(value)
            running += value is current
        elif loop and carry and _routes(value, code, in_loop=True):
            # An inner loop that carries the sum on.
            start = _addends(carry.initial, current, code) or []
            onward = _addends(carry.following, carry.current, code) or []
            handed_on = current in start and carry.current in onward
            addends += [value, current] if handed_on else [value]
            running += handed_on
        else:
            return None
        if len(addends) + len(pending) > 256:
            return None
    return addends if running <= 1 else None


def _sources(value: Value, code: Code) -> set[Value]:
    """What it is made from, also through the start of an inner loop."""
    found = set(ancestors([value], lambda _: True))
    for part in list(found):
        _, carry = code.carries.get(part, (None, None))
        if carry and part is carry.final:
            found |= _sources(carry.initial, code)
    return found
