"""What it costs to compute a tile where it is used, and when that would give another result."""

from __future__ import annotations

from collections.abc import Iterable

from tunewright.ir.analysis import ancestors, element_cost, is_affine
from tunewright.ir.nodes import Block, Carry, Loop, Store, Value, walk


def fresh_costs(block: Block) -> dict[Value, float]:
    """The cost of computing each tile value afresh."""
    costs: dict[Value, float] = {}
    for value in walk(block):
        if isinstance(value, Value) and value.axes:
            # Operands with fewer axes are hoisted, or get scratch of their own.
            alike = {o for o in value.operands if len(o.axes) == len(value.axes) and not o.over}
            cost = max(element_cost(value), 1) + sum(costs.get(operand, 1) for operand in alike)
            costs[value] = 0 if is_affine(value) else min(cost, 1e6)
    return costs


def reads_replaced(carry: Carry, earlier: list[Carry], loop: Loop) -> bool:
    """Whether writing the next value over the present one could spoil what it is made from."""
    inside = set(walk(loop.body))
    sources = ancestors([carry.following], lambda value: value in inside)
    axes = set(carry.current.axes)
    across = [v for v in sources if set(v.over) & axes]
    return any(other.current in sources for other in earlier) or carry.current in ancestors(
        across, lambda value: value in inside
    )


def updates_in_place(store: Store, load: Value, roots: Iterable[Value]) -> bool:
    """Whether each step of a loop over the roots reads the element that it alone writes."""
    distinct = all(
        any(index.axes == (axis,) and index.slope(axis) for index in store.indices)
        for axis in store.axes
    )
    reduced = ancestors(roots, lambda value: bool(value.axes))
    across = any(set(value.over) & set(load.axes) for value in reduced)
    return load.indices == store.indices and not store.atomic and distinct and not across


def neighbouring_stores(block: Block) -> list[list[Store]]:
    """The block's stores, in runs that one loop at the last one's place can do."""
    runs: list[list[Store]] = []
    run: list[Store] = []
    for statement in block:
        written = {store.array for store in run}
        if isinstance(statement, Store):
            alike = run and set(run[0].axes) == set(statement.axes)
            if not alike or statement.array in written or run[0].atomic or statement.atomic:
                runs.append(run := [])
            run.append(statement)
        elif not isinstance(statement, Value) or (
            statement.op == "load" and statement.attribute in written
        ):
            run = []
    return runs
