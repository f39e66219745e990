"""Lays a team over a tile, so that neighbouring invocations reach neighbouring addresses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from tunewright.backends.webgpu.schedule.records import Spread
from tunewright.ir.analysis import ancestors, element_stride, power_at_least, volume
from tunewright.ir.nodes import Axis, Store, Value

_SHORT = 4
_MOST_UNROLLED = 16
_FEW_TERMS = 16
_COALESCED = 32
"""So many neighbouring elements make a whole memory transaction."""


def unrolled_axes(axes: Iterable[Axis], longest: int = _SHORT) -> tuple[Axis, ...]:
    """Those that are short, for as long as the copies of the code stay few."""
    chosen, copies = [], 1
    for axis in axes:
        if axis.static and axis.static <= longest and copies * axis.static <= _MOST_UNROLLED:
            chosen.append(axis)
            copies *= axis.static
    return tuple(chosen)


def unrolled_terms(reduction: Value) -> tuple[Axis, ...]:
    """The axes to unroll when one invocation reduces alone."""
    sources = ancestors(reduction.operands, lambda value: bool(value.axes))
    is_innermost = not any(source.over for source in sources)
    return unrolled_axes(reduction.over, _FEW_TERMS if is_innermost else _SHORT)


def _accesses(roots: Sequence[Value | Store]) -> list[Value | Store]:
    stores = [root for root in roots if isinstance(root, Store)]
    values = [root for root in roots if isinstance(root, Value)]
    values += [operand for store in stores for operand in store.operands]
    sources = ancestors(values, lambda value: bool(value.axes))
    return [*stores, *(source for source in sources if source.op == "load")]


def _contiguous_traffic(accesses: Iterable[Value | Store]) -> Counter[Axis]:
    """For each axis, the elements accessed that are neighbours in memory along it."""
    traffic: Counter[Axis] = Counter()
    for access in accesses:
        array = access.array if isinstance(access, Store) else access.attribute
        for axis in access.axes:
            if element_stride(array, access.indices, axis) in (1, -1):
                # A scattered write costs more than a scattered read, which a cache may serve.
                traffic[axis] += volume(access.axes) * (3 if isinstance(access, Store) else 2)
    return traffic


def memory_order(axes: Iterable[Axis], roots: Sequence[Value | Store]) -> tuple[Axis, ...]:
    """The axes, ending with that along which the roots' accesses are most contiguous."""
    traffic = _contiguous_traffic(_accesses(roots))
    return tuple(sorted(axes, key=lambda axis: traffic[axis]))


def share_out(axes: Sequence[Axis], invocations: int) -> dict[Axis, int]:
    """The last axis takes all the invocations that it can use, and so on outwards."""
    counts = {}
    for axis in reversed(axes):
        counts[axis] = min(power_at_least(axis.hint), invocations)
        invocations //= counts[axis]
    return {axis: counts[axis] for axis in axes}


def spread_tile(axes: Sequence[Axis], team: int) -> Spread:
    unrolled = unrolled_axes(axes)
    return Spread(share_out([axis for axis in axes if axis not in unrolled], team), unrolled)


def spread_fold(value: Value, along: Sequence[Axis], team: int) -> Spread:
    """Results are shared out first. Invocations that are left over, or that would read far apart,
    share the terms of one result."""
    order = memory_order([axis for axis in value.axes if axis not in along], value.operands)
    unrolled = unrolled_axes(order) if value.over else ()
    kept = [axis for axis in order if axis not in unrolled]
    results, terms = Spread(share_out(kept, team)).size, volume(along)
    if terms <= _SHORT or (terms <= _FEW_TERMS and 2 * results >= team):
        return Spread(share_out(kept, team) | dict.fromkeys(along, 1), unrolled)

    wide = {axis for axis in kept if axis.hint > 1}
    traffic = _contiguous_traffic(a for a in _accesses(value.operands) if wide & {*a.axes})
    folded = memory_order(along, value.operands)
    across = max((traffic[axis] for axis in wide), default=0)
    if across > traffic[folded[-1]]:
        return Spread(share_out([*folded, *kept], team), unrolled)
    sharers = max(team // results, min(_COALESCED, team) if traffic[folded[-1]] else 1)
    inner = share_out(folded, sharers)
    return Spread(share_out(kept, team // Spread(inner).size) | inner, unrolled)
