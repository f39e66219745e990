"""How many points of a `points` loop run side by side, where that is no question of caches."""

from __future__ import annotations

from tunewright.backends.cpu.targets import Target
from tunewright.ir.analysis import element_cost, power_at_least
from tunewright.ir.nodes import Definition, Loop, Store, Value, walk
from tunewright.ir.passes.divergence import Divergence
from tunewright.ir.passes.inner_lanes import runs_in_lanes
from tunewright.ir.passes.tile_sizes import open_spans

_OPS_PER_GATHER = 8
"""With less arithmetic than this for each scattered access, one point at a time is quicker."""
_LONG_BODY = 100
_PLAIN_TILE = 1024


def lane_counts(definition: Definition, target: Target) -> list[list[int]]:
    """For each open span, the sizes to try, likeliest first; none where the cost model decides."""
    loops = (s for s in walk(definition.body) if isinstance(s, Loop) and s.kind == "points")
    found = {loop.spans[-1]: _counts(loop, target) for loop in loops}
    return [found.get(span, []) for span in open_spans(definition)]


def _counts(points: Loop, target: Target) -> list[int]:
    divergence = Divergence(points)
    if not divergence.allows_lanes:
        return [1]
    loops = [s for s in walk(points.body) if isinstance(s, Loop) and s.kind != "if"]
    inner = {statement for loop in loops or [points] for statement in walk(loop.body)}
    values = [s for s in inner if isinstance(s, Value) and s in divergence.varying]
    accesses = [s for s in inner if isinstance(s, Store) or (s in values and s.op == "load")]
    gathers = sum(_is_scattered(access, divergence) for access in accesses)
    arithmetic = sum(map(element_cost, values))
    scalar_first = gathers * _OPS_PER_GATHER > arithmetic
    scalar_first |= bool(gathers and loops) and all(map(runs_in_lanes, loops))
    if not loops:
        return [1, _PLAIN_TILE] if scalar_first else []
    carried = [
        c.current.dtype for loop in loops for c in loop.carries if c.current in divergence.varying
    ]
    widest = max(
        (dtype.itemsize for dtype in carried if dtype.kind == "f"), default=8 if carried else 4
    )
    vector = target.vector_bytes // max(widest, 4)
    # Several vectors hide the latency of a loop's chain of dependent steps.
    counts = [n * vector for n in ((4, 2, 1) if arithmetic < _LONG_BODY else (2, 4, 1))]
    longest = max(power_at_least(points.spans[-1].hint), vector)
    counts = [count for count in counts if count <= longest]
    return [1, *sorted(counts)] if scalar_first else [*counts, 1]


def _is_scattered(access: Value | Store, divergence: Divergence) -> bool:
    """Whether neighbouring points reach elements that are not neighbours."""
    array = access.array if isinstance(access, Store) else access.attribute
    is_atomic = isinstance(access, Store) and bool(access.atomic)
    moves = not divergence.varying.isdisjoint(access.indices)
    return (is_atomic and moves) or not divergence.is_contiguous(array, access.indices)
