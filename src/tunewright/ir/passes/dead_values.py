"""Removes the values, carries and loops that no effect needs."""

from __future__ import annotations

from dataclasses import replace

from tunewright.ir.nodes import Block, Definition, Loop, Statement, Store, Value, walk


def remove_dead_values(definition: Definition) -> Definition:
    return replace(definition, body=_swept(definition.body, _live(definition.body)))


def _live(block: Block) -> set[Statement]:
    needs: dict[Statement, list[Statement]] = {}
    pending: list[Statement] = []
    for statement in walk(block):
        own = needs.setdefault(statement, [])
        if isinstance(statement, Loop):
            own += [value for span in statement.spans for value in (span.begin, span.end)]
            own += filter(None, [statement.condition])
            for carry in statement.carries:
                needs[carry.current] = [carry.initial, carry.following, statement]
                needs[carry.final] = [carry.current]
            needs.update({inner: [statement] for inner in statement.body})
        elif isinstance(statement, Value):
            own += [*statement.operands, *(axis.length for axis in statement.axes)]
        else:
            own += statement.operands
            pending.append(statement)
    live: set[Statement] = set()
    while pending:
        if (statement := pending.pop()) not in live:
            live.add(statement)
            pending += needs.get(statement, ())
    return live


def _swept(block: Block, live: set[Statement]) -> Block:
    kept: Block = []
    for statement in filter(live.__contains__, block):
        if isinstance(statement, Loop):
            carries = tuple(carry for carry in statement.carries if carry.current in live)
            statement = replace(statement, carries=carries, body=_swept(statement.body, live))
        elif isinstance(statement, Store) and statement.previous not in live:
            statement = replace(statement, previous=None)
        kept.append(statement)
    return kept
