"""The built-in functions, of the kind METH_FASTCALL, by which Python submits tasks.

Their `self` is the array that holds the `Book`. Only `CpuRing` calls them, so they check nothing.
"""

from __future__ import annotations

from tunewright.backends.cpu.native.routines.objects import items_of
from tunewright.backends.cpu.native.routines.scratch import LINE
from tunewright.backends.cpu.native.routines.workers import clock
from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    c,
    prefetch,
    size_of,
    stack,
)
from tunewright.megakernel.cpu.routines.calls import publish_call
from tunewright.megakernel.cpu.routines.hall import fetch, point_to
from tunewright.megakernel.cpu.routines.publish import NO_PLAN, RAISED, Draft, publish, tell
from tunewright.megakernel.cpu.routines.reaping import add, reap_range
from tunewright.megakernel.cpu.routines.records import slot_at
from tunewright.megakernel.protocol import ARGUMENT_WORDS

# The arguments with which every submission starts.
FAILURES, VALUES, CAUSES, OPCODE, PRIORITY, TENANT, KEPT, SUBJECT = range(8)

TASKS_PER_TELLING = 32
SLOTS_AHEAD = 4
SLOTS_PER_SWEEP = 128
# After so many, Python sees to signals and to its other threads.
ROWS_PER_CALL = 8192


def start_draft(draft: Word, arguments: Word) -> None:
    c.memset(draft, 0, size_of(Draft))
    draft.lodger_failures = arguments[FAILURES]
    draft.lodger_values = arguments[VALUES]
    draft.lodger_causes = arguments[CAUSES]
    draft.lodger_kept = arguments[KEPT]
    draft.draft_opcode = c.PyLong_AsLongLong(arguments[OPCODE])
    draft.draft_priority = c.PyLong_AsLongLong(arguments[PRIORITY])
    draft.lodger_tenant = c.PyLong_AsLongLong(arguments[TENANT])
    draft.lodger_born = clock(c.CLOCK_MONOTONIC)


def answer(index: Word) -> Word:
    if index == RAISED:
        return 0
    return c.PyLong_FromLongLong(index)


def submit_call(self: Word, arguments: Word, count: Word) -> Word:
    """It keeps a tuple of flat arguments, and its subject is the op's entries."""
    book = self.data
    station = book.book_station
    slot = slot_at(station, book.book_cursor)
    fetch(slot, station.ring_control)
    draft = stack(size_of(Draft))
    start_draft(draft, arguments)
    draft.lodger_noted = book.book_keeps_order
    index = publish_call(book, draft, arguments[SUBJECT])
    point_to(slot, station.ring_control)
    tell(book, draft.draft_is_large)
    # Large tasks have large arguments, which must not stay until their slots are needed.
    if index >= 0 and draft.draft_is_large and not reap_some(book):
        return 0
    return answer(index)


def submit_calls(self: Word, arguments: Word, count: Word) -> Word:
    """Likewise for some of a tuple of rows, from the first that has no value yet."""
    book = self.data
    draft = stack(size_of(Draft))
    start_draft(draft, arguments)
    rows = arguments[KEPT]
    index = 0
    end = min(rows.length, draft.lodger_values.length + ROWS_PER_CALL)
    while index >= 0 and draft.lodger_values.length < end:
        draft.lodger_kept = items_of(rows)[draft.lodger_values.length]
        fetch_ahead(book)
        index = NO_PLAN
        if draft.lodger_kept.type == c.PyTuple_Type:
            index = publish_call(book, draft, arguments[SUBJECT])
        if not book.book_sequence % TASKS_PER_TELLING:
            tell(book, draft.draft_is_large)
    tell(book, draft.draft_is_large)
    return answer(index)


def fetch_ahead(book: Word) -> None:
    """A worker had the coming slots last, so their lines are in another core's cache."""
    station = book.book_station
    index = book.book_cursor + SLOTS_AHEAD
    if index >= station.ring_size:
        index -= station.ring_size
    prefetch(slot_at(station, index))
    prefetch(slot_at(station, index) + LINE)


def submit_words(self: Word, arguments: Word, count: Word) -> Word:
    """Its subject is a tuple of the slot's arguments. Then comes whether to note the result."""
    book = self.data
    draft = stack(size_of(Draft))
    start_draft(draft, arguments)
    draft.lodger_noted = arguments[SUBJECT + 1] != c.none
    index = publish_words(book, draft, arguments[SUBJECT])
    tell(book, False)
    return answer(index)


def submit_word_rows(self: Word, arguments: Word, count: Word) -> Word:
    """Likewise for some of a list of such tuples. Each task adds None to the values."""
    book = self.data
    draft = stack(size_of(Draft))
    start_draft(draft, arguments)
    rows = arguments[SUBJECT]
    values = draft.lodger_values
    index = 0
    end = min(rows.length, values.length + ROWS_PER_CALL)
    while index >= 0 and values.length < end:
        fetch_ahead(book)
        index = publish_words(book, draft, rows.items[values.length])
        if index >= 0 and not add(values, c.none):
            index = RAISED
        if not book.book_sequence % TASKS_PER_TELLING:
            tell(book, False)
    tell(book, False)
    return answer(index)


def publish_words(book: Word, draft: Word, given: Word) -> Word:
    words = stack(ARGUMENT_WORDS * WORD)
    for position in range(given.length):
        words[position] = c.PyLong_AsLongLong(items_of(given)[position])
    return publish(book, draft, words, given.length)


def reap_some(book: Word) -> Word:
    """The latest slots, and in a larger ring as many of the others in turn."""
    size = book.book_station.ring_size
    if size <= 2 * SLOTS_PER_SWEEP:
        return reap_range(book, 0, size)
    book.book_swept = (book.book_swept + SLOTS_PER_SWEEP) % size
    if not reap_range(book, book.book_swept, SLOTS_PER_SWEEP):
        return False
    return reap_range(book, (book.book_cursor + size - SLOTS_PER_SWEEP) % size, SLOTS_PER_SWEEP)
