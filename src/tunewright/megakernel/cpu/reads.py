"""What a function's bytecode reads from outside itself, and what it changes there."""

from __future__ import annotations

import dis
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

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
        listed = [each for each in dis.get_instructions(inner) if each.opname != "EXTENDED_ARG"]
        for position, instruction in enumerate(listed):
            action, _, kind = instruction.opname.partition("_")
            name, is_global = instruction.argval, kind in ("GLOBAL", "NAME")
            is_outer = is_global or (kind == "DEREF" and name in code.co_freevars)
            if action == "LOAD" and is_outer:
                reads.add(Read(name, is_global, tuple(_steps(listed, position + 1))))
                # The lowest bit prepares a call.
                (called if kind == "GLOBAL" and (instruction.arg or 0) & 1 else held).add(name)
                rebound |= {name} & _SCOPE_OPENERS
            elif action in ("STORE", "DELETE") and (is_outer or kind == "ATTR"):
                (rebound if is_outer else assigned).add(name)
            elif (
                action in ("STORE", "DELETE") and kind == "SUBSCR" and _is_key(listed[position - 1])
            ):
                assigned.add(listed[position - 1].argval)
    return Uses(frozenset(reads), frozenset(called - held), frozenset(rebound), frozenset(assigned))


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _steps(listed: Sequence[dis.Instruction], position: int) -> Iterator[tuple[bool, Any]]:
    while position + 1 < len(listed):
        first, second = listed[position : position + 2]
        if first.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield True, first.argval
        elif _is_key(first) and (second.opname == "BINARY_SUBSCR" or second.argrepr == "[]"):
            yield False, first.argval
            position += 1
        else:
            return
        position += 1


def _is_key(instruction: dis.Instruction) -> bool:
    is_constant = instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT")
    return is_constant and isinstance(instruction.argval, str | int)
