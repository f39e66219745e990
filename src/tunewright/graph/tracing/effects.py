"""Finds, before a function runs, the statements that no stand-in could intercept."""

from __future__ import annotations

import dis
import functools
from types import CodeType
from typing import NamedTuple

from tunewright.support.location import Location

_REFUSED_INSTRUCTIONS = {
    "STORE_GLOBAL": "assigning to the global {} is a side effect",
    "DELETE_GLOBAL": "deleting the global {} is a side effect",
    "STORE_ATTR": "assigning to the attribute {} is a side effect",
    "DELETE_ATTR": "deleting the attribute {} is a side effect",
    "LOAD_BUILD_CLASS": "a class definition is not compiled",
}
_WRITES_FILES = ("tofile", "dump")


class Findings(NamedTuple):
    refusal: tuple[str, Location] | None
    compares_identity: bool
    """It uses `is` on something other than a literal, which could tell stand-ins apart."""


@functools.lru_cache(maxsize=256)
def inspect_code(code: CodeType, file: str) -> Findings:
    """The file is part of the key, since code objects from different files can be equal."""
    compares_identity, previous = False, ""
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        reason = _REFUSED_INSTRUCTIONS.get(name)
        if name in ("LOAD_ATTR", "LOAD_METHOD") and argument in _WRITES_FILES:
            reason = "calling {} is a side effect"
        if (previous, name) == ("PUSH_EXC_INFO", "POP_TOP"):
            reason = "a bare `except` is not compiled"
        if reason:
            line = instruction.positions and instruction.positions.lineno
            location = Location(file, line or code.co_firstlineno)
            return Findings((reason.format(argument), location), compares_identity)
        compares_identity |= name == "IS_OP" and previous != "LOAD_CONST"
        previous = name
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            findings = inspect_code(inner, file)
            if findings.refusal:
                return findings
            compares_identity |= findings.compares_identity
    return Findings(None, compares_identity)
