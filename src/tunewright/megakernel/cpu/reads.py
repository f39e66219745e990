"""What a function's bytecode reads from outside itself, and what it changes there."""

from __future__ import annotations

import dis
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from tunewright.support.bytecode import (
    access_of,
    instructions,
    is_key,
    nested_in,
    takes_attribute,
    takes_item,
)

_SCOPE_OPENERS = frozenset({"globals", "eval", "exec"})


class Read(NamedTuple):
    """Such as `config.rates["first"]`."""

    name: str
    is_global: bool
    """If not, it is in the closure."""
    steps: tuple[tuple[bool, Any], ...]
    """For each, whether it takes an attribute, and the name or the constant key."""


class Uses(NamedTuple):
    reads: frozenset[Read]
    only_called: frozenset[str]
    """The globals whose identity cannot matter to it."""
    rebound: frozenset[str]
    """The outer names that it assigns, and those by which it could assign any."""
    assigned: frozenset[Any]
    """Attributes and constant keys."""


@lru_cache(maxsize=1024)
def uses_of(code: CodeType) -> Uses:
    reads, called, held, rebound, assigned = (set[Any]() for _ in range(5))
    for inner in _with_nested(code):
        listed = instructions(inner)
        for position, step in enumerate(listed):
            if step.opname in ("STORE_ATTR", "DELETE_ATTR"):
                assigned.add(step.argval)
            elif step.opname in ("STORE_SUBSCR", "DELETE_SUBSCR") and is_key(listed[position - 1]):
                assigned.add(listed[position - 1].argval)
            elif access := access_of(step):
                verb, scope, name = access
                is_outer = scope == "global" or (scope == "cell" and name in code.co_freevars)
                if is_outer and verb == "LOAD":
                    reads.add(Read(name, scope == "global", tuple(_steps(listed, position + 1))))
                    # The lowest bit prepares a call.
                    is_called = step.opname == "LOAD_GLOBAL" and (step.arg or 0) & 1
                    (called if is_called else held).add(name)
                    rebound |= {name} & _SCOPE_OPENERS
                elif is_outer:
                    rebound.add(name)
    return Uses(frozenset(reads), frozenset(called - held), frozenset(rebound), frozenset(assigned))


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in nested_in(code):
        yield from _with_nested(inner)


def _steps(listed: Sequence[dis.Instruction], position: int) -> Iterator[tuple[bool, Any]]:
    while position + 1 < len(listed):
        first, second = listed[position : position + 2]
        if takes_attribute(first):
            yield True, first.argval
        elif is_key(first) and takes_item(second):
            yield False, first.argval
            position += 1
        else:
            return
        position += 1
