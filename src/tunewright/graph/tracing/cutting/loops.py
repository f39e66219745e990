"""Foresees that a `for` over a `range` will pass the limit on steps, so as to give up early."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from tunewright.graph.tracing import recording

_SAMPLE_STEPS, _SAMPLE_ROUNDS = 2000, 3
_MARGIN = 2
"""The first rounds may be the longest, as over a triangle."""


def watched_range(*bounds: Any) -> Iterable[int]:
    rounds = range(*bounds)
    return _watched(rounds) if rounds[_SAMPLE_ROUNDS:] else rounds


def _watched(rounds: range) -> Iterator[int]:
    state = recording.current()
    before, total = state.steps, (rounds[-1] - rounds[0]) // rounds.step + 1
    for done, value in enumerate(rounds):
        taken = state.steps - before
        is_sample = taken >= _SAMPLE_STEPS and done >= _SAMPLE_ROUNDS
        if is_sample and taken * total > _MARGIN * recording.MAX_STEPS * done:
            state.refuse_as_too_long()
        yield value


@functools.lru_cache(maxsize=256)
def starts_whole_loop(code: CodeType, offset: int) -> bool:
    """Whether the name loaded here is called for a `for` to go over, with no way out of it."""
    rest = [each for each in dis.get_instructions(code) if each.offset >= offset]
    start = _start(rest[0])
    calls = (n for n, each in enumerate(rest) if each.opname == "CALL" and _start(each) == start)
    call = next(calls, None) if start else None
    if call is None:
        return False
    after = [each for each in rest[call + 1 :] if each.opname != "EXTENDED_ARG"]
    if [each.opname for each in after[:2]] != ["GET_ITER", "FOR_ITER"]:
        return False
    end = after[1].argval
    return not any(
        each.opname.startswith(("RETURN", "YIELD"))
        or (each.opcode in dis.hasjrel and not after[0].offset < each.argval < end)
        for each in after[2:]
        if each.offset < end
    )


def _start(instruction: dis.Instruction) -> tuple[int | None, int] | None:
    """Where its expression starts in the source."""
    place = instruction.positions
    return (place.lineno, place.col_offset) if place and place.col_offset is not None else None
