"""Names the products that a kernel sums in a form about which nothing is claimed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from tunewright.ir.nodes import Axis, Loop, Store, Value, walk
from tunewright.proofs.execution import Code
from tunewright.proofs.products import Sum
from tunewright.proofs.routes import Route, products_added_in, sources_of
from tunewright.proofs.sums import accumulates


def unclaimed_in(source: Code, sums: Sequence[Sum]) -> tuple[str, ...]:
    claimed = {term for each in sums for term in each.terms}
    left = {term: axes for term, axes in _summed_products(source) if axes and term not in claimed}
    names = (", ".join(axis.name for axis in axes) for axes in left.values())
    return tuple(f"the terms of a product over {each}" for each in names)


def _summed_products(source: Code) -> Iterator[tuple[Value, Sequence[Axis]]]:
    """In a dot, in a variable that a loop carries, or in memory."""
    for each in walk(source.definition.body):
        if isinstance(each, Value) and each.op == "dot":
            yield each, each.over
        elif isinstance(each, Loop):
            for carry in each.carries:
                outcomes = _outcomes(carry.following, source)
                if any(carry.current in sources_of(outcome, source) for outcome in outcomes):
                    yield from _over(carry.following, [each], (), source)
    for site in source.sites:
        if isinstance(site.access, Store) and accumulates(site, source):
            yield from _over(site.access.value, site.loops, site.access.indices, source)


def _over(
    total: Value, loops: Sequence[Loop], indices: Iterable[Value], source: Code
) -> Iterator[tuple[Value, Sequence[Axis]]]:
    """The loops that move the indices of the total do not add to it."""
    movers = {value for index in indices for value in sources_of(index, source)}
    axes = [span.axis for loop in loops for span in loop.spans if span.start not in movers]
    for outcome in _outcomes(total, source):
        for product in products_added_in(outcome, source):
            if all(Route(product.term, (factor,)).loads for factor in product.factors):
                yield product.term, axes


def _outcomes(value: Value, source: Code) -> list[Value]:
    """What it may be, after branches and choices."""
    outcomes = [value]
    for each in outcomes:
        loop, carry = source.carries.get(each, (None, None))
        options = each.operands[1:] if each.op == "where" else ()
        if loop and carry and loop.kind == "if":
            options = carry.initial, carry.following
        outcomes += [option for option in options if option not in outcomes]
    return outcomes
