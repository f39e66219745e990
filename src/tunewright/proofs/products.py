"""The claim that each term of a product, or of another sum, reaches its element exactly once.

The kernel as it was written says which sums there are. The claims are about the compiled one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import z3

from tunewright.ir.nodes import Store, Value
from tunewright.proofs.claims import DEPENDS_ON_DATA, Case, Claim
from tunewright.proofs.coverage import unreached
from tunewright.proofs.execution import Code
from tunewright.proofs.sums import Delivery, Pattern, accumulates, deliveries_in, may_carry_on
from tunewright.proofs.symbols import is_opaque
from tunewright.proofs.terms import Formula, OutOfReach, all_equal, every, is_zero, within


class Sum(NamedTuple):
    pattern: Pattern
    is_product: bool
    triangle: tuple[str, str] | None
    """If only the elements from the diagonal on are computed: the row's letter and the column's."""
    terms: frozenset[Value]
    """The dots and reductions, as they were written."""

    def __str__(self) -> str:
        result, *terms = (
            f"{array.name}[{', '.join(x.strip('()') for x in letters)}]"
            for array, letters in zip(self.pattern.arrays, self.pattern.letters, strict=True)
        )
        where = " for {} <= {}".format(*self.triangle) if self.triangle else ""
        if self.is_product:
            return f"each product {' * '.join(terms)} reaches {result} exactly once{where}"
        read = ", ".join(dict.fromkeys(terms))
        return f"the sum over {read} for {result} takes each term exactly once{where}"


def sums_in(source: Code, *, by_hand: bool) -> list[Sum]:
    """A matrix product that was written `by_hand` is held to the whole of its arrays."""
    found = []
    for pattern, deliveries in deliveries_in(source).items():
        first = deliveries[0]
        summed = [letter for letter in first.movers if letter not in first.letters[0]]
        if not summed or not all(map(_is_regular, deliveries)):
            continue
        shared = all(letter in each for letter in summed for each in first.letters[1:])
        is_product = first.route.is_plain_product and len(first.arrays) == 3 and shared
        plain = len(deliveries) == 1 and all(loop.kind != "if" for loop in first.site.loops)
        terms = frozenset(each.route.term for each in deliveries)
        if _is_triangular(first):
            kept = [letter for letter in first.letters[0] if letter in first.movers]
            pairs = ((a, b) for a in kept for b in kept if first.movers[a] < first.movers[b])
            if not by_hand and (triangle := next(pairs, None)):
                found.append(Sum(pattern, is_product, triangle, terms))
        elif (is_product and by_hand) or (plain and (is_product or _is_whole(first))):
            found.append(Sum(pattern, is_product, None, terms))
    return found


def _is_regular(delivery: Delivery) -> bool:
    """Whether its letters mean what they would in `einsum`."""
    uses = delivery.uses().values()
    indices = [index for each in delivery.indices for index in each]
    same = all(is_zero(index - each[0][0]) for each in uses for index, _ in each)
    # A window's index, as in a convolution, adds up what other letters stand for.
    own = [movers - _bounds_movers(delivery, movers) for movers in delivery.movers.values()]
    return (
        same and not is_opaque(*indices) and all(a.isdisjoint(b) for a, b in combinations(own, 2))
    )


def _bounds_movers(delivery: Delivery, movers: frozenset[str]) -> set[str]:
    """What moves the ends of these loops."""
    run = delivery.run
    ends = [e for tile in run.tiles if str(tile.variable) in movers for e in (tile.begin, tile.end)]
    ends += [run.formula(axis.length) for axis, at in run.positions if str(at) in movers]
    return {name for end in ends for name in delivery.movers_of(end)}


def _is_triangular(delivery: Delivery) -> bool:
    """Whether one letter's range depends on another letter."""
    return any(
        not _bounds_movers(delivery, mine).isdisjoint(other)
        for letter, mine in delivery.movers.items()
        for another, other in delivery.movers.items()
        if letter != another and not mine < other
    )


def _is_whole(delivery: Delivery) -> bool:
    """Whether each letter plainly runs from zero to an extent, and no other loop repeats it."""
    run, ranges = delivery.run, {}
    for axis, at in run.positions:
        ranges[str(at)] = at, run.formula(axis.length)
    for tile in run.tiles:
        inside = [at for axis, at in run.positions if axis is tile.span.axis]
        ranges = {name: r for name, r in ranges.items() if name not in map(str, inside)}
        whole = is_zero(tile.begin)
        ranges[str(tile.variable)] = tile.start + sum(inside[-1:]), tile.end if whole else -1
    for letter, uses in delivery.uses().items():
        index, end = ranges.pop(min(delivery.movers[letter]), (0, -1))
        if not is_zero(uses[0][0] - index) or not any(
            is_zero(run.formula(e) - end) for _, e in uses
        ):
            return False
    once = all(is_zero(end - z3.IntVal(1)) for _, end in ranges.values())
    return once and not delivery.route.last_only and not is_opaque(run.conditions)


def product_claims(sums: Sequence[Sum], code: Code) -> Iterator[Claim]:
    found = deliveries_in(code) if sums else {}
    for each in sums:
        deliveries = found.get(each.pattern, [])
        is_rescaled = any(delivery.route.is_rescaled for delivery in deliveries)
        try:
            if is_rescaled and each.is_product:
                raise OutOfReach("a loop rescales the sum or its terms")
            proviso = ", with whatever weight its loop gives it" if is_rescaled else ""
            yield Claim(f"{each}{proviso}", list(_cases(each, deliveries)))
        except OutOfReach as obstacle:
            yield Claim(str(each), (), str(obstacle))


def _cases(claimed: Sum, deliveries: Sequence[Delivery]) -> Iterator[Case]:
    if not deliveries:
        raise OutOfReach("the compiled kernel has the sum in a form that the prover cannot follow")
    loops = {loop for each in deliveries for loop in each.site.loops}
    if any(loop.kind == "while" for loop in loops):
        raise OutOfReach("it is computed in a while loop")
    if any(is_opaque(each.run.conditions, *each.coordinates().values()) for each in deliveries):
        raise OutOfReach(DEPENDS_ON_DATA)
    _check_other_stores(deliveries)
    yield from map(_misplaced, deliveries)
    yield _missing(claimed, deliveries)
    for first, second in combinations_with_replacement(deliveries, 2):
        yield from _clashes(first, second.again(), is_one_route=first is second)


def _check_other_stores(deliveries: Sequence[Delivery]) -> None:
    """Another store may only add to the result, or set it once before the sum begins."""
    first, sites = deliveries[0], deliveries[0].run.code.sites
    kept = {name for letter in first.letters[0] for name in first.movers.get(letter, ())}
    repeating = {tile.loop for tile in first.run.tiles if str(tile.variable) not in kept}
    for site in sites:
        own = any(site is each.site for each in deliveries)
        if isinstance(site.access, Store) and site.array is first.site.array and not own:
            nested = any(loop in first.site.loops for loop in site.loops)
            indices = site.access.indices, first.site.access.indices
            apart = any(
                None not in (a.known, b.known) and a.known != b.known
                for a, b in zip(*indices, strict=True)
            )
            before = sites.index(site) < sites.index(first.site) and repeating.isdisjoint(
                site.loops
            )
            before = before and (not nested or indices[0] == indices[1])
            if not (before or apart or accumulates(site, first.run.code)):
                raise OutOfReach(f"another store to {site.array.name} may overwrite the sum")


def _misplaced(delivery: Delivery) -> Case:
    uses = delivery.uses().values()
    right = [index == each[0][0] for each in uses for index, _ in each[1:]]
    run = delivery.run
    for length, index, extent in zip(
        delivery.chunks, delivery.indices[0], delivery.site.array.shape, strict=True
    ):
        if length:
            # Each chunk has terms, and so none of the partial sums is left unwritten.
            (letter,) = (x for x, m in delivery.movers.items() if m & delivery.movers_of(index))
            position, end = delivery.uses()[letter][0]
            right += [
                index == position / length,
                (run.formula(extent) - 1) * length < run.formula(end),
            ]
    shown = {
        f"{role} index {n}": index
        for role, indices in zip(_roles(delivery), delivery.indices, strict=True)
        for n, index in enumerate(indices)
    }
    violation = z3.And(run.conditions, z3.Not(every(right)))
    return Case("a term has indices that do not belong together", violation, shown, run.realism)


def _roles(delivery: Delivery) -> list[str]:
    names = [array.name for array in delivery.arrays]
    return [name + "'" * names[:n].count(name) for n, name in enumerate(names)]


def _missing(claimed: Sum, deliveries: Sequence[Delivery]) -> Case:
    first = deliveries[0]
    target = {letter: first.run.code.symbols.fresh("index") for letter in first.movers}
    wanted = [
        within(target[letter], first.run.formula(extent))
        for letter, uses in first.uses().items()
        for _, extent in uses
    ]
    if claimed.triangle:
        wanted.append(target[claimed.triangle[0]] <= target[claimed.triangle[1]])
    fresh = [each.again() for each in deliveries]
    misses = [unreached(each.run, each.coordinates(), target) for each in fresh]
    return Case(
        "a term never reaches the result",
        every([*wanted, *misses]),
        target,
        lambda: [fact for each in fresh for fact in each.run.realism()],
    )


def _clashes(a: Delivery, b: Delivery, *, is_one_route: bool) -> Iterator[Case]:
    both = z3.And(a.run.conditions, b.run.conditions, a.run.beside(b.run))
    shown = a.coordinates() | a.run.starts("first ") | b.run.starts("second ")

    def realism() -> list[Formula]:
        return [*a.run.realism(), *b.run.realism()]

    same_term = all_equal(a.coordinates().values(), b.coordinates().values())
    distinct = z3.Not(a.run.is_same(b.run)) if is_one_route else True
    yield Case("a term is taken twice", z3.And(both, same_term, distinct), shown, realism)
    yield from _overwrites(a, b, lambda: [both, *realism()], shown)


def _overwrites(
    a: Delivery, b: Delivery, realism: Callable[[], list[Formula]], shown: Mapping[str, Formula]
) -> Iterator[Case]:
    """A store that brings no terms, because its loop is empty, overwrites too."""
    code, store, first, second = b.run.code, b.site.access, a.store_run, b.store_run
    assert isinstance(store, Store)
    meet = [first.conditions, second.conditions, first.beside(second)]
    meet += [all_equal(a.indices[0], b.indices[0])]
    meet += [z3.Not(first.is_same(second))] if a.site is b.site else []
    if not accumulates(b.site, code):
        meet += [code.symbols.opaque() != 0] if may_carry_on(store, code) else []
    elif not accumulates(a.site, code):
        raise OutOfReach(f"one store to {a.site.array.name} sets the sum, and another adds to it")
    elif store.atomic or a.site is not b.site:
        return
    else:  # The lanes of one store all read before any writes.
        meet += [x.variable == y.variable for x, y in first.shared_tiles(second)]
    yield Case("a sum is overwritten", every(meet), shown, realism)
