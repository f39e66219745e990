"""The built-in functions, of the kind METH_FASTCALL, by which Python drives a ring.

Their `self` is the array that holds the `Book`. Only `CpuRing` calls them, so they check nothing.
"""

from __future__ import annotations

from tunewright.backends.cpu.native.routines.objects import items_of
from tunewright.backends.cpu.native.routines.scratch import LINE
from tunewright.backends.cpu.native.routines.workers import clock
from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    acquire,
    address,
    c,
    increase,
    prefetch,
    relax,
    size_of,
    stack,
)
from tunewright.megakernel.cpu.routines.calls import publish_call
from tunewright.megakernel.cpu.routines.hall import WORKER, announce, fetch, point_to, shares_core
from tunewright.megakernel.cpu.routines.publish import (
    NO_PLAN,
    RAISED,
    Draft,
    publish,
    reap,
    tell,
)
from tunewright.megakernel.cpu.routines.records import conclude, lodger_at, slot_at, withdraw
from tunewright.megakernel.protocol import ARGUMENT_WORDS, CANCELLED, FINISHED, RESULT, STATUS

# The arguments with which every submission starts.
FAILURES, VALUES, CAUSES, OPCODE, PRIORITY, TENANT, KEPT, SUBJECT = range(8)

TASKS_PER_TELLING = 32
SLOTS_AHEAD = 4
# Letting the GIL go costs milliseconds if another thread wants it.
SPIN_WITH_GIL_NS = 10_000
SPIN_NS = 150_000
LONGEST_NAP_US = 2000
SPINS_PER_CHECK = 16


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
    if index >= 0 and draft.draft_is_large and not reap_all(book):
        return 0
    return answer(index)


def submit_calls(self: Word, arguments: Word, count: Word) -> Word:
    """Likewise for a tuple of rows, from the first that has no value yet until one is refused."""
    book = self.data
    draft = stack(size_of(Draft))
    start_draft(draft, arguments)
    rows = arguments[KEPT]
    index = 0
    while index >= 0 and draft.lodger_values.length < rows.length:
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
    given = arguments[SUBJECT]
    words = stack(ARGUMENT_WORDS * WORD)
    for position in range(given.length):
        words[position] = c.PyLong_AsLongLong(items_of(given)[position])
    index = publish(book, draft, words, given.length)
    tell(book, False)
    return answer(index)


def wait_for_task(self: Word, arguments: Word, count: Word) -> Word:
    """Takes a ticket's failures and slot, the nanoseconds to wait, and those waited so far.

    Gives whether the task has ended. If so, its slot has been emptied.
    """
    book = self.data
    index = c.PyLong_AsLongLong(arguments[1])
    lodger = lodger_at(book, index)
    if lodger.lodger_failures == arguments[0]:
        status = address(slot_at(book.book_station, index)[STATUS])
        if not wait(status, lodger.lodger_end, address(arguments[2]), 1):
            return c.PyBool_FromLong(False)
        if not reap(book, index):
            return 0
    return c.PyBool_FromLong(True)


def wait_for_status(self: Word, arguments: Word, count: Word) -> Word:
    """Takes a slot and the status that it must reach, and then the two times."""
    slot = slot_at(self.data.book_station, c.PyLong_AsLongLong(arguments[0]))
    least = c.PyLong_AsLongLong(arguments[1])
    return c.PyBool_FromLong(wait(address(slot[STATUS]), least, address(arguments[2]), 1))


def wait_for_count(self: Word, arguments: Word, count: Word) -> Word:
    """Takes how many tasks must have ended, and then the two times."""
    finished = address(self.data.book_station.ring_control[FINISHED])
    # Each look takes the cache line from a worker that is about to write it.
    ended = wait(finished, c.PyLong_AsLongLong(arguments[0]), address(arguments[1]), 16)
    return c.PyBool_FromLong(ended)


def wait(word: Word, least: Word, times: Word, pauses: Word) -> Word:
    """Naps grow with the time waited, so they delay a result by a small part of that time."""
    if acquire(word) >= least:
        return True
    most_ns = c.PyLong_AsLongLong(times[0])
    before_ns = c.PyLong_AsLongLong(times[1])
    start = clock(c.CLOCK_MONOTONIC)
    spent = 0
    thread = 0
    is_stirred = before_ns
    while acquire(word) < least and spent < most_ns:
        if not thread and before_ns + spent > SPIN_WITH_GIL_NS:
            thread = c.PyEval_SaveThread()
        if before_ns + spent > SPIN_NS:
            if not is_stirred:
                is_stirred = True
                announce(True)  # This core is about to be free.
            c.usleep(min(min(before_ns + spent >> 14, LONGEST_NAP_US), most_ns - spent >> 10) + 1)
        elif thread or shares_core(WORKER):
            c.sched_yield()
        else:
            spins = 0
            while spins < SPINS_PER_CHECK * pauses and (spins % pauses or acquire(word) < least):
                relax()
                spins += 1
        if acquire(word) < least:
            spent = clock(c.CLOCK_MONOTONIC) - start
    if thread:
        c.PyEval_RestoreThread(thread)
    return acquire(word) >= least


def reap_all(book: Word) -> Word:
    for index in range(book.book_station.ring_size):
        if lodger_at(book, index).lodger_failures and not reap(book, index):
            return False
    return True


def sweep(self: Word, arguments: Word, count: Word) -> Word:
    """Empties the slots of all tasks that have ended."""
    if not reap_all(self.data):
        return 0
    return answer(0)


def cancel(self: Word, arguments: Word, count: Word) -> Word:
    """Takes a slot, and the status at which the task that is meant ends."""
    book = self.data
    station = book.book_station
    index = c.PyLong_AsLongLong(arguments[0])
    is_meant = lodger_at(book, index).lodger_end == c.PyLong_AsLongLong(arguments[1])
    if is_meant and withdraw(station, slot_at(station, index), CANCELLED):
        announce(False)
    return answer(0)


def move_gate(self: Word, arguments: Word, count: Word) -> Word:
    """Takes the change, which may be 0. The workers then look at the ring again."""
    increase(address(self.data.book_station.ring_gate), c.PyLong_AsLongLong(arguments[0]))
    announce(True)
    return answer(0)


def complete(station: Word, index: Word, code: Word, result: Word) -> None:
    """Ends a task that was left pending. It needs no GIL."""
    slot = slot_at(station, index)
    slot[RESULT] = result
    conclude(station, slot, code)
    announce(False)
