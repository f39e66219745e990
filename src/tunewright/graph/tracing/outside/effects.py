"""Finds, before a function runs, the statements that no stand-in could intercept."""

from __future__ import annotations

import dis
import functools
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from tunewright.support.bytecode import LOADS_OF_CONSTANTS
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
    compares_identity, previous, earlier = False, "", ""
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        reason = _REFUSED_INSTRUCTIONS.get(name)
        if name == "STORE_ATTR" and argument in ("real", "imag"):
            reason = None  # A tracer takes it as a write, and a proxy raises.
        is_augmented = (earlier, previous, name) == ("BINARY_OP", "SWAP", "STORE_ATTR")
        if is_augmented and not hasattr(np.ndarray, argument):
            reason = None  # A proxy allows it if the attribute was changed in place.
        if name in ("LOAD_ATTR", "LOAD_METHOD") and argument in _WRITES_FILES:
            reason = "calling {} is a side effect"
        if (previous, name) == ("PUSH_EXC_INFO", "POP_TOP"):
            reason = "a bare `except` is not compiled"
        if reason:
            line = instruction.positions and instruction.positions.lineno
            location = Location(file, line or code.co_firstlineno)
            return Findings((reason.format(argument), location), compares_identity)
        compares_identity |= name == "IS_OP" and previous not in LOADS_OF_CONSTANTS
        earlier, previous = previous, name
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            findings = inspect_code(inner, file)
            if findings.refusal:
                return findings
            compares_identity |= findings.compares_identity
    return Findings(None, compares_identity)


@functools.lru_cache(maxsize=1024)
def is_in_try(code: CodeType, offset: int) -> bool:
    """Whether an `except` or a `finally` covers the instruction. A `with` does not count."""
    bytecode: Any = dis.Bytecode(code)
    if not bytecode.exception_entries:
        return False
    names = {each.offset: each.opname for each in bytecode}
    for _ in bytecode.exception_entries:
        covering = (e.target for e in bytecode.exception_entries if e.start <= offset < e.end)
        if (handler := next(covering, None)) is None:
            break
        if names[handler] == "PUSH_EXC_INFO" and names.get(handler + 2) != "WITH_EXCEPT_START":
            return True
        offset = handler
    return False
