"""Which arrays a suspended function may still read. A mistake here costs time, and nothing else."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterable, Iterator
from itertools import islice
from types import CodeType
from typing import Any

from tunewright.graph.tracing.recording import user_frames
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer

_NEWEST_ITEMS = 64
"""A history that grows with each step is not read from its start each time."""

_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs})
_ENDS = ("RETURN_", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")


def live_tracers() -> Iterator[ArrayTracer]:
    seen: set[int] = set()
    for frame in user_frames():
        dead = _dead_variables(frame.f_code, frame.f_lasti)
        yield from _within((v for name, v in frame.f_locals.items() if name not in dead), seen)


def _within(values: Iterable[Any], seen: set[int]) -> Iterator[ArrayTracer]:
    for value in values:
        kind = type(value)
        if kind is ArrayTracer:
            yield value
        elif issubclass(kind, list | tuple | dict) and id(value) not in seen:
            seen.add(id(value))
            items = value.values() if issubclass(kind, dict) else value
            yield from _within(islice(reversed(items), _NEWEST_ITEMS), seen)


@functools.lru_cache(maxsize=1024)
def _dead_variables(code: CodeType, offset: int) -> frozenset[str]:
    """The locals that every path from the instruction assigns before it reads them."""
    instructions = list(dis.get_instructions(code))
    places = {each.offset: n for n, each in enumerate(instructions)}
    start = places[max(place for place in places if place <= offset)]

    def is_read(name: str) -> bool:
        pending, visited = [start], set()
        while pending:
            if (n := pending.pop()) in visited or n >= len(instructions):
                continue
            visited.add(n)
            op, argument = instructions[n].opname, instructions[n].argval
            if "_FAST" in op and name in (argument if type(argument) is tuple else (argument,)):
                if "LOAD" in op:
                    return True
                continue
            if instructions[n].opcode in _JUMPS:
                pending.append(places[argument])
            if not op.startswith(_ENDS):
                pending.append(n + 1)
        return False

    return frozenset(
        name for name in {*code.co_varnames} - {*code.co_cellvars} if not is_read(name)
    )
