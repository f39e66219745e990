"""Puts tasks into slots, and takes them out again, under the GIL.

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
    c_int,
    increase,
    layout,
    release,
    stack,
)
from tunewright.megakernel.cpu.routines.hall import HOST, announce, note_core
from tunewright.megakernel.cpu.routines.records import (
    REFERENCES,
    conclude,
    lodger_at,
    slot_at,
    withdraw,
)
from tunewright.megakernel.protocol import (
    ARGUMENTS,
    CLAIMED,
    CODE,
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
    RANKED,
    RESULT,
    SLOT_WORDS,
    STATE_BITS,
    STATE_MASK,
    STATUS,
    STOP,
    TAKEN,
    TENANT,
    UNKNOWN_OPCODE,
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


def following(station: Word, index: Word) -> Word:
    if index + 1 == station.ring_size:
        return 0
    return index + 1


def has_ended(book: Word, index: Word) -> Word:
    status = acquire(address(slot_at(book.book_station, index)[STATUS]))
    return status >= lodger_at(book, index).lodger_end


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
    return True


def fail_at_once(station: Word, slot: Word, sequence: Word) -> None:
    slot[STATUS] = sequence << STATE_BITS | CLAIMED
    increase(address(station.ring_control[TAKEN]), 1)
    conclude(station, slot, DEPENDENCY_FAILED)


def count_ranked(book: Word, change: Word) -> None:
    book.book_ranked += change
    if book.book_ranked <= 1:
        release(address(book.book_station.ring_control[RANKED]), book.book_ranked)


def tell(book: Word, is_urgent: Word) -> None:
    station = book.book_station
    if station.ring_control[EPOCH] != book.book_sequence:
        release(address(station.ring_control[EPOCH]), book.book_sequence)
        if station.ring_gate:
            announce(is_urgent)
            note_core(HOST)


def vacate(book: Word, index: Word, dropped: Word) -> Word:
    """Empties a slot whose task has ended, and moves its references to `dropped`.

    False if an exception is set, and then nothing is lost.
    """
    slot = slot_at(book.book_station, index)
    lodger = lodger_at(book, index)
    dropped[0] = 0
    if not lodger.lodger_failures:
        return True
    if slot[STATUS] & STATE_MASK != DONE:
        if not note_failure(slot, lodger):
            return False
        fail_dependants(book, index)
    elif lodger.lodger_noted and not add_words(lodger.lodger_values, slot):
        return False
    elif lodger.lodger_launches:
        c.launch_count[0] += lodger.lodger_launches
    # With a later sequence number the status never falls, which makes waiting for it simple.
    release(address(slot[STATUS]), lodger.lodger_end - DONE + (1 << STATE_BITS))
    for position in range(REFERENCES):
        dropped[position] = lodger[position]
    lodger.lodger_failures = 0
    book.book_held[lodger.lodger_tenant] -= 1
    if lodger.lodger_ranked:
        count_ranked(book, -1)
    if lodger.lodger_block:
        c.free(lodger.lodger_block)
    return True


def drop(dropped: Word) -> None:
    if dropped[0]:
        for position in range(REFERENCES):
            c.Py_DecRef(dropped[position])


def note_failure(slot: Word, lodger: Word) -> Word:
    raiser = c.none
    if lodger.lodger_entry and slot[CODE] > UNKNOWN_OPCODE:
        raiser = slot[RESULT].raise_failure
    failures = lodger.lodger_failures
    length = failures.length
    if add_words(failures, slot) and add(failures, raiser) and add(failures, lodger.lodger_causes):
        return True
    c.PyList_SetSlice(failures, length, failures.length, 0)
    return False


def add(items: Word, item: Word) -> Word:
    return c_int(c.PyList_Append(items, item)) == 0


def add_words(items: Word, slot: Word) -> Word:
    words = c.PyBytes_FromStringAndSize(slot, SLOT_WORDS * WORD)
    if not words:
        return False
    added = add(items, words)
    c.Py_DecRef(words)
    return added


def fail_dependants(book: Word, index: Word) -> None:
    """Once the slot is empty, a worker would take it for a success."""
    station = book.book_station
    end = lodger_at(book, index).lodger_end
    any_failed = False
    for other in range(station.ring_size):
        lodger = lodger_at(book, other)
        if lodger.lodger_failures and lodger.lodger_causes != c.none and lodger.lodger_end > end:
            slot = slot_at(station, other)
            for position in range(slot[DEPENDENCY_COUNT]):
                if slot[DEPENDENCIES + position] == index:
                    any_failed |= withdraw(station, slot, DEPENDENCY_FAILED)
    if any_failed:
        announce(True)


def reap(book: Word, index: Word) -> Word:
    """Empties the slot if its task has ended. False if an exception is set."""
    if not lodger_at(book, index).lodger_failures or not has_ended(book, index):
        return True
    dropped = stack(REFERENCES * WORD)
    if not vacate(book, index, dropped):
        return False
    drop(dropped)
    return True
