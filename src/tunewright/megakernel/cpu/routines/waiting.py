"""The built-in functions that wait for tasks, and end them. They are like those in `submitting`."""

from __future__ import annotations

from tunewright.backends.cpu.native.routines.workers import clock
from tunewright.backends.cpu.native.subset import (
    Word,
    acquire,
    address,
    c,
    increase,
    relax,
)
from tunewright.megakernel.cpu.routines.hall import WORKER, announce, shares_core
from tunewright.megakernel.cpu.routines.reaping import reap, reap_range
from tunewright.megakernel.cpu.routines.records import conclude, lodger_at, slot_at, withdraw
from tunewright.megakernel.protocol import CANCELLED, FINISHED, RESULT, STATUS

# Letting the GIL go costs milliseconds if another thread wants it.
SPIN_WITH_GIL_NS = 10_000
SPIN_NS = 150_000
LONGEST_NAP_US = 2000
SPINS_PER_CHECK = 16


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


def sweep(self: Word, arguments: Word, count: Word) -> Word:
    """Empties the slots of all tasks that have ended."""
    if not reap_range(self.data, 0, self.data.book_station.ring_size):
        return 0
    return c.PyLong_FromLongLong(0)


def cancel(self: Word, arguments: Word, count: Word) -> Word:
    """Takes a slot, and the status at which the task that is meant ends."""
    book = self.data
    station = book.book_station
    index = c.PyLong_AsLongLong(arguments[0])
    is_meant = lodger_at(book, index).lodger_end == c.PyLong_AsLongLong(arguments[1])
    if is_meant and withdraw(station, slot_at(station, index), CANCELLED):
        announce(False)
    return c.PyLong_FromLongLong(0)


def move_gate(self: Word, arguments: Word, count: Word) -> Word:
    """Takes the change, which may be 0. The workers then look at the ring again."""
    increase(address(self.data.book_station.ring_gate), c.PyLong_AsLongLong(arguments[0]))
    announce(True)
    return c.PyLong_FromLongLong(0)


def complete(station: Word, index: Word, code: Word, result: Word) -> None:
    """Ends a task that was left pending. It needs no GIL."""
    slot = slot_at(station, index)
    slot[RESULT] = result
    conclude(station, slot, code)
    announce(False)
