"""Puts tasks into slots, under the GIL.

Between finding a slot and publishing it nothing may run Python, which would let other threads in.
So the references that a slot's last task held are dropped only afterwards.
"""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.native.routines.objects import items_of
from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    acquire,
    address,
    c,
    increase,
    layout,
    release,
    stack,
)
from tunewright.megakernel.cpu.routines.hall import HOST, announce, note_core
from tunewright.megakernel.cpu.routines.reaping import (
    count_ranked,
    drop,
    following,
    has_ended,
    vacate,
)
from tunewright.megakernel.cpu.routines.records import (
    REFERENCES,
    conclude,
    lodger_at,
    slot_at,
)
from tunewright.megakernel.protocol import (
    ARGUMENTS,
    CLAIMED,
    DEPENDENCIES,
    DEPENDENCY_COUNT,
    DEPENDENCY_FAILED,
    DONE,
    EPOCH,
    FINISHED,
    NORMAL,
    OPCODE,
    PUBLISHED,
    RANK,
    STATE_BITS,
    STATUS,
    STOP,
    TAKEN,
    TENANT,
)

# Why a task was not published. After RAISED, a Python exception is set.
RAISED, FULL, OVER_QUOTA, CLOSED, NO_PLAN = range(-5, 0)


@layout
class Draft(NamedTuple):
    """A task that is about to be published. It starts with the references of a `Lodger`."""

    lodger_failures: int
    lodger_values: int
    lodger_kept: int
    lodger_entry: int
    lodger_causes: int
    """None, or a tuple that has each dependency's list of failures and its slot, in turn."""
    lodger_block: int
    lodger_tenant: int
    draft_priority: int
    lodger_noted: int
    draft_opcode: int
    lodger_born: int
    lodger_launches: int
    draft_is_large: int
    draft_watched: int
    """The plan whose watches held for an earlier row of the same call."""


def find_room(book: Word, tenant: Word) -> Word:
    """A slot that is empty or whose task has ended, or else the reason why there is none."""
    station = book.book_station
    control = station.ring_control
    if book.book_closed or acquire(address(control[STOP])):
        return CLOSED
    if book.book_held[tenant] >= book.book_quotas[tenant]:
        return OVER_QUOTA
    index = book.book_cursor
    for _ in range(station.ring_size):
        if not lodger_at(book, index).lodger_failures or has_ended(book, index):
            return index
        if book.book_sequence - acquire(address(control[FINISHED])) >= station.ring_size:
            return FULL
        index = following(station, index)
    return FULL


def publish(book: Word, draft: Word, words: Word, count: Word) -> Word:
    """Gives the slot, or the reason. The workers hear of it at the next `tell`."""
    index = find_room(book, draft.lodger_tenant)
    dropped = stack(REFERENCES * WORD)
    if index < 0:
        return index
    if not vacate(book, index, dropped):
        return RAISED
    station = book.book_station
    slot = slot_at(station, index)
    lodger = lodger_at(book, index)
    sequence = book.book_sequence
    book.book_sequence += 1
    book.book_cursor = following(station, index)
    book.book_held[draft.lodger_tenant] += 1
    for position in range(REFERENCES):
        lodger[position] = draft[position]
        if draft[position]:
            c.Py_IncRef(draft[position])
    lodger.lodger_block = draft.lodger_block
    lodger.lodger_tenant = draft.lodger_tenant
    lodger.lodger_noted = draft.lodger_noted
    lodger.lodger_born = draft.lodger_born
    lodger.lodger_launches = draft.lodger_launches
    lodger.lodger_followers = 0
    lodger.lodger_end = sequence << STATE_BITS | DONE
    lodger.lodger_ranked = draft.draft_priority != NORMAL
    if lodger.lodger_ranked:
        count_ranked(book, 1)
    slot[OPCODE] = draft.draft_opcode
    slot[TENANT] = draft.lodger_tenant
    slot[RANK] = sequence + draft.draft_priority * book.book_rank_step
    slot[DEPENDENCY_COUNT] = 0
    for position in range(count):
        slot[ARGUMENTS + position] = words[position]
    if draft.lodger_causes != c.none and not link(book, index, draft.lodger_causes):
        fail_at_once(station, slot, sequence)
    else:
        release(address(slot[STATUS]), sequence << STATE_BITS | PUBLISHED)
    drop(dropped)
    return index


def link(book: Word, index: Word, causes: Word) -> Word:
    """Writes the dependencies that are still in their slots. False if another has failed."""
    slot = slot_at(book.book_station, index)
    for position in range(causes.length >> 1):
        failures = items_of(causes)[2 * position]
        other = c.PyLong_AsLongLong(items_of(causes)[2 * position + 1])
        if failures.length:
            return False
        if other >= 0 and lodger_at(book, other).lodger_failures == failures:
            slot[DEPENDENCIES + slot[DEPENDENCY_COUNT]] = other
            slot[DEPENDENCY_COUNT] += 1
            lodger_at(book, other).lodger_followers += 1
    return True


def fail_at_once(station: Word, slot: Word, sequence: Word) -> None:
    slot[STATUS] = sequence << STATE_BITS | CLAIMED
    increase(address(station.ring_control[TAKEN]), 1)
    conclude(station, slot, DEPENDENCY_FAILED)


def tell(book: Word, is_urgent: Word) -> None:
    station = book.book_station
    if station.ring_control[EPOCH] != book.book_sequence:
        release(address(station.ring_control[EPOCH]), book.book_sequence)
        if station.ring_gate:
            announce(is_urgent)
            note_core(HOST)
