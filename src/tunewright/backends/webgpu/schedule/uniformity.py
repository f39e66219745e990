"""Finds the scalars on which all the invocations of a team must agree."""

from __future__ import annotations

from tunewright.ir.nodes import Block, Loop, Value, walk


def steering_values(block: Block) -> set[Value]:
    """Those from which a condition, a loop's bound or an axis's length is computed."""
    pending: list[Value] = []
    carried: dict[Value, tuple[Value, ...]] = {}
    for statement in walk(block):
        if isinstance(statement, Value):
            pending += (axis.length for axis in statement.axes)
        elif isinstance(statement, Loop):
            pending += (bound for span in statement.spans for bound in (span.begin, span.end))
            pending += filter(None, [statement.condition])
            for carry in statement.carries:
                carried[carry.current] = carried[carry.final] = carry.initial, carry.following
    found: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in found and not value.axes:
            found.add(value)
            pending += carried.get(value, () if value.op == "load" else value.operands)
    return found
