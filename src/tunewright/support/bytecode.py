"""Reads a function's instructions, whose names change between Python's versions."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

LOADS_OF_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")
_SCOPES = {"GLOBAL": "global", "NAME": "global", "DEREF": "cell", "FAST": "local"}


class Access(NamedTuple):
    verb: str
    """LOAD, STORE or DELETE."""
    scope: str
    name: str


def instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def nested_in(code: CodeType) -> Iterator[CodeType]:
    """The functions, classes and comprehensions that it defines itself."""
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


def access_of(step: dis.Instruction) -> Access | None:
    """What it does to a variable, or to the last if it has two."""
    verb, _, rest = step.opname.partition("_")
    scope = _SCOPES.get(rest.partition("_")[0])
    if scope is None or verb not in ("LOAD", "STORE", "DELETE"):
        return None
    if is_pair(step):
        return Access(step.opname.split("_FAST")[-2].rpartition("_")[-1], scope, step.argval[-1])
    return Access(verb, scope, step.argval)


def is_pair(step: dis.Instruction) -> bool:
    """From Python 3.13, one instruction may take two locals. It has the position of the first."""
    return step.opname.count("_FAST") == 2


def takes_attribute(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_ATTR", "LOAD_METHOD")


def is_key(step: dis.Instruction) -> bool:
    """Whether it gives a constant string or integer."""
    return step.opname in LOADS_OF_CONSTANTS and isinstance(step.argval, str | int)


def takes_item(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or step.argrepr == "[]"
