"""Writes a step into a slot, and reads what became of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunewright.ir import messages
from tunewright.ir.nodes import Fail
from tunewright.megakernel import protocol as p
from tunewright.megakernel.gpu import layout
from tunewright.megakernel.gpu.books import Step, cause_of

Words = NDArray[np.int32]


class Seat(NamedTuple):
    """Where a step is published."""

    slot: int
    stamp: int
    first_item: int
    shares: int


def wrapped(count: int) -> int:
    """As the device holds it."""
    return (count + 2**31) % 2**32 - 2**31


def fill(
    slots: Words, step: Step, seats: Mapping[Step, Seat], number: int, place: Callable[[Any], int]
) -> None:
    """`number` is its routine's, and `place` gives the bytes from the heap's start to an array."""
    seat, task = seats[step], step.task
    needs = [seats[need] for need in step.needs if not need.has_ended]
    header = [number, seat.stamp, step.flags, task.opcode, task.tenant, wrapped(seat.first_item)]
    header += [seat.shares, step.tiles, len(needs), 0]
    header += (word for need in needs for word in (need.slot, need.stamp))
    row = slots[seat.slot]
    row[: len(header)] = header
    if step.job:
        cells = step.job.cells(place)
        row[layout.CELLS_AT :].view(np.int64)[: len(cells)] = cells


def error_of(step: Step, outcome: Words) -> BaseException | None:
    """The step and its needs have ended."""
    if outcome[layout.STATUS] & p.STATE_MASK == p.DONE:
        return None
    if (cause := cause_of(step)) or not step.routine:
        return cause or step.task.work.failure
    failure = [*step.routine.source.phase.messages][outcome[layout.MESSAGE] - 1]
    assert isinstance(failure, Fail)
    words = outcome[layout.OPERANDS_AT :].view(np.int64)
    numbers = [n.astype(each.dtype) for n, each in zip(words, failure.operands, strict=False)]
    return messages.failure(failure.error, failure.texts, numbers)
