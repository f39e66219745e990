"""The sums that a kernel stores, and the executions that bring each term to its element."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

import z3

from tunewright.ir.nodes import Array, Store, Value
from tunewright.proofs.execution import Code, Point, Site
from tunewright.proofs.preconditions import chunk_length
from tunewright.proofs.routes import Route, addends_of, routes_to, sources_of
from tunewright.proofs.terms import Formula, variables_in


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


def accumulates(site: Site, code: Code) -> bool:
    """Whether the store adds to what the element holds at that moment."""
    store = site.access
    assert isinstance(store, Store)
    if store.atomic:
        return store.atomic == "add"
    for earlier in reversed(code.sites[: code.sites.index(site)]):
        load = earlier.access
        if earlier.array is not store.array:
            continue
        if isinstance(load, Store):
            break
        if earlier.loops == site.loops and load.indices == store.indices:
            addends = addends_of(store.value, load, code)
            if addends and load in addends.parts:
                return not addends.rescales and load.mask in (None, store.mask)
    return False


def may_carry_on(store: Store, code: Code) -> bool:
    """Whether earlier iterations can have a part in the value, in whatever way."""
    return any(
        (value.op == "load" and value.attribute is store.array)
        or (value in code.carries and code.carries[value][1].current is value)
        for value in sources_of(store.value, code)
    )


def deliveries_in(code: Code) -> dict[Pattern, list[Delivery]]:
    found = defaultdict(list)
    for site in code.sites:
        if not isinstance(site.access, Store) or site.access.atomic not in (None, "add"):
            continue
        seen: Counter[Pattern] = Counter()
        for routes in routes_to(site.access.value, code):
            deliveries = [Delivery(code, site, route) for route in routes]
            patterns = [Pattern(each.arrays, each.letters) for each in deliveries]
            for pattern, delivery in zip(patterns, deliveries, strict=True):
                found[pattern._replace(ordinal=seen[pattern])].append(delivery)
            seen.update(set(patterns))
    return found
