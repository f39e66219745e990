"""Runs the steps of a scalar `range` loop side by side, where they are independent.

This serves the usual way to write a kernel by points: rows in parallel, and a loop along each row.
It runs after points have become lanes, and takes the loops that are still scalar.
"""

from __future__ import annotations

from tunewright.ir.nodes import Definition, Fail, Loop, Store, Value, walk
from tunewright.ir.ops import REDUCTIONS
from tunewright.ir.passes.accumulation import accumulation
from tunewright.ir.passes.divergence import Divergence
from tunewright.ir.passes.lanes import Lanes
from tunewright.ir.rewriter import Rewriter

_STRIP = 2048
"""Steps at a time, which bounds the scratch that they need."""
_FEWEST_STEPS = 8


def inner_loops_to_lanes(definition: Definition) -> Definition:
    return _Inner(definition).run()


def runs_in_lanes(loop: Loop) -> bool:
    """Whether the steps are independent, and walk memory in order."""
    if loop.kind != "tiles" or [span.size for span in loop.spans] != [1]:
        return False
    statements = list(walk(loop.body))
    if loop.spans[0].hint < _FEWEST_STEPS or not all(map(_is_plain, statements)):
        return False
    divergence = Divergence(loop)
    stores = [statement for statement in statements if isinstance(statement, Store)]
    accesses = [
        (v.attribute, v.indices) for v in statements if isinstance(v, Value) and v.op == "load"
    ]
    accesses += [(store.array, store.indices) for store in stores]
    own_elements = all(
        not divergence.varying.isdisjoint(store.indices)
        and all(indices == store.indices for array, indices in accesses if array is store.array)
        for store in stores
    )
    in_order = all(divergence.is_contiguous(array, indices) for array, indices in accesses)
    return own_elements and in_order and all(accumulation(carry, loop) for carry in loop.carries)


def _is_plain(statement: object) -> bool:
    match statement:
        case Value():
            return not statement.axes
        case Store():
            return not (statement.atomic or statement.axes)
        case Loop():
            return statement.kind == "if"
    return isinstance(statement, Fail)


class _Inner(Rewriter):
    def loop(self, loop: Loop) -> None:
        if not runs_in_lanes(loop) or any(carry.current.axes for carry in loop.carries):
            return super().loop(loop)
        build, (old,) = self.builder, loop.spans
        span = build.span(old.axis.name, self.new(old.begin), self.new(old.end), old.hint, _STRIP)
        self.axes[old.axis] = span.axis
        carries = [self.carry(carry, self.new(carry.initial)) for carry in loop.carries]
        names = [found[0] for carry in loop.carries if (found := accumulation(carry, loop))]
        with build.loop([span], carries):
            self.values[old.start] = build.coordinates(span)
            for before, name in zip(loop.carries, names, strict=True):
                dtype = before.current.dtype
                self.values[before.current] = build.constant(
                    REDUCTIONS[name].identity(dtype), dtype
                )
            Lanes(self, Divergence(loop), span.axis, None).block(loop.body)
            for before, carry, name in zip(loop.carries, carries, names, strict=True):
                part = build.reduce(name, self.new(before.following), [span.axis])
                carry.following = build.pointwise(name, carry.current, part)
