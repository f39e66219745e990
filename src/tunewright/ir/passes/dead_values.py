"""Removes the values that no statement needs."""

from __future__ import annotations

from dataclasses import replace

from tunewright.ir.nodes import Block, Definition, Loop, Value


def remove_dead_values(definition: Definition) -> Definition:
    return replace(definition, body=_swept(definition.body, set()))


def _swept(block: Block, live: set[Value]) -> Block:
    kept: Block = []
    for statement in reversed(block):
        if isinstance(statement, Value):
            if statement not in live:
                continue
            live.update(axis.length for axis in statement.axes)
        elif isinstance(statement, Loop):
            live.update(carry.following for carry in statement.carries)
            statement = replace(statement, body=_swept(statement.body, live))
        live.update(statement.operands)
        kept.append(statement)
    return kept[::-1]
