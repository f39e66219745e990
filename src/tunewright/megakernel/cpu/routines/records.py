"""What the host keeps beside the protocol's memory, and how it ends a task itself."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    acquire,
    address,
    increase,
    layout,
    release,
    replace,
    size_of,
)
from tunewright.megakernel.protocol import (
    BY_OPCODE,
    BY_TENANT,
    CANCELLATIONS,
    CANCELLED,
    CLAIMED,
    CODE,
    DEPENDENCY_FAILED,
    DONE,
    FAULT,
    FAULTS,
    FINISHED,
    OPCODE,
    ORDER,
    PUBLISHED,
    SKIPS,
    SLOT_WORDS,
    STATE_MASK,
    STATUS,
    SUCCESS,
    TAKEN,
    TENANT,
    Opcode,
)

JOIN = int(Opcode.JOIN)

# A worker's row, after the program's cursor: when its present visit began, or 0; the nanoseconds
# of its visits that ran tasks; and when the last of those ended.
SINCE, BUSY, LAST = range(1, 4)


@layout
class Station(NamedTuple):
    """A ring, as the workers see it."""

    ring_slots: int
    ring_control: int
    ring_rows: int
    ring_size: int
    ring_workers: int
    ring_entry: int
    ring_words: int
    """The program's launch words, of which the last four are its numbers."""
    ring_word_count: int
    ring_gate: int
    """Tasks run while this is above zero."""
    ring_barren: int = -1
    """The news and the tasks ended, added up, before the last visit that found nothing to do."""


@layout
class Book(NamedTuple):
    """A ring, as the host sees it. The GIL guards it."""

    book_station: int
    book_lodgers: int
    book_held: int
    """For each tenant, its slots that are not empty."""
    book_quotas: int
    book_rank_step: int
    book_faults: int
    """A list, to which a task that faults adds its ticket's list of failures."""
    book_closed: int = 0
    book_keeps_order: int = 0
    book_cursor: int = 0
    book_sequence: int = 0
    book_ranked: int = 0
    book_swept: int = 0


@layout
class Lodger(NamedTuple):
    """The host's part of a slot. The first five words are references, or 0."""

    lodger_failures: int
    """The ticket's list, by which it is known. A failure adds the slot's words, the function that
    raises it, and its causes."""
    lodger_values: int
    """The ticket's list of results."""
    lodger_kept: int
    lodger_entry: int
    lodger_causes: int
    lodger_block: int
    """Memory for arguments that the slot has no room for."""
    lodger_tenant: int
    lodger_ranked: int
    lodger_noted: int
    """Whether the slot's words are added to the values."""
    lodger_end: int
    """The task has ended once the status has reached this."""
    lodger_born: int
    lodger_launches: int
    lodger_followers: int
    """How often other slots name it as a dependency."""


REFERENCES = 5


def slot_at(station: Word, index: Word) -> Word:
    return station.ring_slots + index * SLOT_WORDS * WORD


def lodger_at(book: Word, index: Word) -> Word:
    return book.book_lodgers + index * size_of(Lodger)


def withdraw(station: Word, slot: Word, code: Word) -> Word:
    """Fails a task, unless a worker has claimed it."""
    status = acquire(address(slot[STATUS]))
    if status & STATE_MASK != PUBLISHED:
        return False
    if not replace(address(slot[STATUS]), status, status + CLAIMED - PUBLISHED):
        return False
    increase(address(station.ring_control[TAKEN]), 1)
    conclude(station, slot, code)
    return True


def conclude(station: Word, slot: Word, code: Word) -> None:
    """Ends a claimed task, as the program's `finish` does."""
    control = station.ring_control
    state = FAULT
    counter = FAULTS
    if code == SUCCESS:
        state = DONE
        counter = BY_OPCODE + slot[OPCODE]
        increase(address(control[BY_TENANT + slot[TENANT]]), 1)
    elif code == CANCELLED:
        counter = CANCELLATIONS
    elif code == DEPENDENCY_FAILED:
        counter = SKIPS
    if slot[OPCODE] == JOIN:
        counter = BY_OPCODE + JOIN
    increase(address(control[counter]), 1)
    slot[CODE] = code
    slot[ORDER] = increase(address(control[FINISHED]), 1)
    release(address(slot[STATUS]), slot[STATUS] - CLAIMED + state)
