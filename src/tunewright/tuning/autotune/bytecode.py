"""Reads from a function's bytecode which outside names it uses, and which it changes."""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from tunewright.support.bytecode import access_of, instructions, is_pair, nested_in, takes_attribute
from tunewright.support.digest import digest

_MUTATORS = frozenset(
    [
        "append",
        "appendleft",
        "extend",
        "insert",
        "add",
        "update",
        "setdefault",
        "pop",
        "popleft",
        "popitem",
        "remove",
        "discard",
        "clear",
        "fill",
    ]
)


class Use(NamedTuple):
    """A variable and the attributes taken from it. `change` is "", "rebinds" or "mutates"."""

    scope: str
    path: tuple[str, ...]
    change: str


class Reading(NamedTuple):
    """`digest` leaves out file names and line numbers, so moving a function changes nothing."""

    digest: str
    uses: tuple[Use, ...]
    imports: tuple[tuple[str, int], ...]
    names: frozenset[str]


@lru_cache(maxsize=4096)
def read(code: CodeType) -> Reading:
    """Covers the functions and comprehensions nested in the code too."""
    steps = instructions(code)
    uses, names = _uses(steps), set(code.co_names)
    imports = [
        (step.argval, int(steps[at - 2].argval or 0))
        for at, step in enumerate(steps)
        if step.opname == "IMPORT_NAME"
    ]
    for inner in map(read, nested_in(code)):
        uses += [use for use in inner.uses if use.scope != "local"]
        imports += inner.imports
        names |= inner.names
    layout = code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_freevars
    facts = repr((layout, code.co_names)), _constant(code.co_consts)
    return Reading(
        digest(code.co_code, code.co_exceptiontable, *facts),
        tuple(dict.fromkeys(uses)),
        tuple(imports),
        frozenset(names),
    )


def _constant(value: object) -> str:
    if isinstance(value, CodeType):
        return read(value).digest
    if isinstance(value, tuple):
        return repr([_constant(item) for item in value])
    if isinstance(value, frozenset):  # Its order follows the process's hash seed.
        return repr(sorted(map(_constant, value)))
    return hex(value) if type(value) is int else repr(value)


def _uses(steps: list[dis.Instruction]) -> list[Use]:
    # A store to `a.b[i]` or `a.b` starts at the same place in the source as the load of `a`.
    stores = {
        _start(step): step
        for step in steps
        if step.opname in ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR", "STORE_ATTR")
    }
    uses = []
    for at, step in enumerate(steps):
        if not (access := access_of(step)):
            continue
        verb, scope, *path = access
        if verb != "LOAD":
            uses.append(Use(scope, tuple(path), "rebinds"))
            continue
        end = at + 1
        while takes_attribute(steps[end]):
            path.append(steps[end].argval)
            end += 1
        store = stores.get(_start(steps[at + 1] if is_pair(step) else step))
        if store and store.opname == "STORE_ATTR":
            uses.append(Use(scope, (*path, store.argval), "rebinds"))
        elif store:
            uses.append(Use(scope, tuple(path), "mutates"))
        else:
            if len(path) > 1 and path[-1] in _MUTATORS:
                uses.append(Use(scope, tuple(path[:-1]), "mutates"))
            uses.append(Use(scope, tuple(path), ""))
    return uses


def _start(step: dis.Instruction) -> tuple[object, object]:
    place = step.positions
    if place is None or place.col_offset is None:
        return step.offset, None
    return place.lineno, place.col_offset
