"""Empties the slots of tasks that have ended, under the GIL, and tells their tickets."""

from __future__ import annotations

from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    acquire,
    address,
    c,
    c_int,
    release,
    stack,
)
from tunewright.megakernel.cpu.routines.hall import announce
from tunewright.megakernel.cpu.routines.records import (
    REFERENCES,
    lodger_at,
    slot_at,
    withdraw,
)
from tunewright.megakernel.protocol import (
    CANCELLED,
    CODE,
    DEPENDENCIES,
    DEPENDENCY_COUNT,
    DEPENDENCY_FAILED,
    DONE,
    RANKED,
    RESULT,
    SLOT_WORDS,
    STATE_BITS,
    STATE_MASK,
    STATUS,
    UNKNOWN_OPCODE,
)


def following(station: Word, index: Word) -> Word:
    if index + 1 == station.ring_size:
        return 0
    return index + 1


def has_ended(book: Word, index: Word) -> Word:
    status = acquire(address(slot_at(book.book_station, index)[STATUS]))
    return status >= lodger_at(book, index).lodger_end


def count_ranked(book: Word, change: Word) -> None:
    book.book_ranked += change
    if book.book_ranked <= 1:
        release(address(book.book_station.ring_control[RANKED]), book.book_ranked)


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
        if not note_fault(book.book_faults, slot, lodger) or not note_failure(slot, lodger):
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
    for position in range(slot[DEPENDENCY_COUNT]):
        cause = lodger_at(book, slot[DEPENDENCIES + position])
        cause.lodger_followers -= cause.lodger_end < lodger.lodger_end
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


def note_fault(faults: Word, slot: Word, lodger: Word) -> Word:
    if slot[CODE] == CANCELLED or slot[CODE] == DEPENDENCY_FAILED:
        return True
    if faults.length:
        last = faults.items[faults.length - 1]
        # Nobody can ask about a fault whose ticket is gone, so no later one is the first unasked.
        if last == lodger.lodger_failures or last.references == 1:
            return True
    return add(faults, lodger.lodger_failures)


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
    left = lodger_at(book, index).lodger_followers
    any_failed = False
    other = following(station, index)
    while left and other != index:
        lodger = lodger_at(book, other)
        if lodger.lodger_failures and lodger.lodger_end > end:
            slot = slot_at(station, other)
            for position in range(slot[DEPENDENCY_COUNT]):
                if slot[DEPENDENCIES + position] == index:
                    any_failed |= withdraw(station, slot, DEPENDENCY_FAILED)
                    left -= 1
        other = following(station, other)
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


def reap_range(book: Word, index: Word, count: Word) -> Word:
    for _ in range(count):
        if lodger_at(book, index).lodger_failures and not reap(book, index):
            return False
        index = following(book.book_station, index)
    return True
