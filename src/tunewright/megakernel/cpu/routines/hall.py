"""The workers' errand: to visit every open ring, and run its program there.

Of the workers that find nothing to do, one spins for a while, so that a task starts at once. While
there is any activity another dozes, and looks in now and then, so that no task is stuck behind a
long one. The rest sleep. A stream of small tasks thus takes one core, and an idle ring none.
"""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.native.routines.scratch import LINE
from tunewright.backends.cpu.native.routines.workers import (
    IDLE,
    MAX_THREADS,
    SEAT_BYTES,
    clock,
    sleep,
    wake,
)
from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    acquire,
    address,
    c,
    c_int,
    fence,
    increase,
    layout,
    prefetch,
    relax,
    release,
    replace,
    size_of,
    stack,
    static,
)
from tunewright.megakernel.cpu.routines.records import BUSY, LAST, SINCE
from tunewright.megakernel.protocol import EPOCH, FINISHED, POLL, STOP, TAKEN, WORKER_WORDS

MOST_RINGS = 1024
DOZE_NS = 1_000_000
YIELD_AFTER_NS = 10_000
SPINS_PER_CHECK = 32
HAZARD = 8
"""The word of a seat that holds the ring which its worker is looking at."""


@layout
class Hall(NamedTuple):
    hall_workers: int
    hall_wanted: int
    """The sum of the rings' workers, so that none waits for another's long tasks."""
    hall_places: int
    """No ring lies further into the table."""


@layout
class Duty(NamedTuple):
    duty_spinner: int
    duty_dozer: int
    duty_touring: int


HALL = static(128)
DUTY = static(128)
# It counts the events after which a task may be ready. Beside it are two addresses to prefetch.
NEWS = static(128)
LATEST_SLOT, LATEST_CONTROL = 1, 2
CORES = static(128)  # Where the host and the spinner were last seen.
HOST, WORKER = 0, 1
RINGS = static(MOST_RINGS * WORD)


def attend(seat: Word, number: Word, spin_ns: Word) -> None:
    count_in(number)
    news = acquire(NEWS)
    # A launch is often followed by another, for which every worker must be awake.
    if not tour(seat):
        spin(seat, news, spin_ns)
    was_active = True
    while acquire(address(seat.state)) == IDLE and acquire(address(HALL.hall_wanted)):
        was_quiet = news == acquire(NEWS)
        news = acquire(NEWS)
        if tour(seat):
            was_active = True
        elif (was_active or not was_quiet) and replace(address(DUTY.duty_spinner), 0, 1):
            was_active = spin(seat, news, spin_ns)
            release(address(DUTY.duty_spinner), 0)
        else:
            was_active = False
            rest(seat, news, was_quiet)


def count_in(number: Word) -> None:
    """A launch may start more workers at any time."""
    known = acquire(address(HALL.hall_workers))
    while known < number and not replace(address(HALL.hall_workers), known, number):
        known = acquire(address(HALL.hall_workers))


def spin(seat: Word, news: Word, spin_ns: Word) -> Word:
    """False if there is neither news nor an invitation after so long."""
    start = 0
    note_core(WORKER)
    while True:
        if shares_core(HOST):
            c.sched_yield()
        for _ in range(SPINS_PER_CHECK):
            if acquire(NEWS) != news or acquire(address(seat.state)) != IDLE:
                fetch(NEWS[LATEST_SLOT], NEWS[LATEST_CONTROL])
                return True
            relax()
        now = clock(c.CLOCK_MONOTONIC)
        if not start:
            start = now
        elif now - start > spin_ns:
            return False
        elif now - start > YIELD_AFTER_NS:
            c.sched_yield()


def fetch(slot: Word, control: Word) -> None:
    """A task's cache lines cross between the cores together, and not one after another."""
    prefetch(slot)
    prefetch(slot + LINE)
    prefetch(control)


def point_to(slot: Word, control: Word) -> None:
    NEWS[LATEST_SLOT] = slot
    NEWS[LATEST_CONTROL] = control


def note_core(who: Word) -> None:
    if c.which_core and not shares_core(who):
        release(address(CORES[who]), c_int(c.which_core()))


def shares_core(other: Word) -> Word:
    """If so, spinning only keeps the other from running."""
    if not c.which_core:
        return False
    return c_int(c.which_core()) == acquire(address(CORES[other]))


def rest(seat: Word, news: Word, was_quiet: Word) -> None:
    is_needed = acquire(address(DUTY.duty_touring)) | acquire(address(DUTY.duty_spinner))
    if (is_needed or not was_quiet) and replace(address(DUTY.duty_dozer), 0, 1):
        # The time limit bounds what a dozer can miss, so it watches a word that stays.
        sleep(seat, address(DUTY.duty_dozer), 1, DOZE_NS)
        while acquire(address(DUTY.duty_spinner)) and acquire(address(seat.state)) == IDLE:
            sleep(seat, address(DUTY.duty_spinner), 1, DOZE_NS)
        increase(address(DUTY.duty_dozer), -1)
    else:
        sleep(seat, NEWS, news, 0)


def tour(seat: Word) -> Word:
    """Whether any task ended meanwhile."""
    progress = False
    increase(address(DUTY.duty_touring), 1)
    for place in range(acquire(address(HALL.hall_places))):
        station = acquire(address(RINGS[place]))
        if station:
            release(address(seat[HAZARD]), station)
            fence()
            if acquire(address(RINGS[place])) == station and has_work(station):
                progress |= visit(station)
            release(address(seat[HAZARD]), 0)
    increase(address(DUTY.duty_touring), -1)
    return progress


def has_work(station: Word) -> Word:
    control = station.ring_control
    if acquire(address(control[EPOCH])) == acquire(address(control[FINISHED])):
        return False
    is_running = acquire(address(control[EPOCH])) == acquire(address(control[TAKEN]))
    if is_running or acquire(address(control[STOP])) or acquire(address(station.ring_gate)) <= 0:
        return acquire(address(control[POLL])) != 0
    return True


def visit(station: Word) -> Word:
    """If all of the ring's rows are taken, those who hold them will hear the news too."""
    began = clock(c.CLOCK_MONOTONIC)
    control = station.ring_control
    for number in range(station.ring_workers):
        row = station.ring_rows + number * WORKER_WORDS * WORD
        if not acquire(address(row[SINCE])) and replace(address(row[SINCE]), 0, began):
            is_open = acquire(address(station.ring_gate)) > 0
            finished = acquire(address(control[FINISHED]))
            events = acquire(NEWS) + finished
            # Workers must not keep waking each other for tasks that a paused tenant holds up.
            is_moving = (events != station.ring_barren) | (control[TAKEN] != finished)
            is_watched = acquire(address(DUTY.duty_dozer)) | DUTY.duty_spinner
            if is_open and is_moving and not is_watched:
                wake_one()
            if is_open:
                run_program(station, number)
            elif control[POLL]:
                control[POLL](address(control[POLL]), 0)
            progress = acquire(address(control[FINISHED])) != finished
            if progress:
                row[LAST] = clock(c.CLOCK_MONOTONIC)
                row[BUSY] += row[LAST] - began
            else:
                station.ring_barren = events
            increase(address(row[SINCE]), -began)
            return progress
    return False


def run_program(station: Word, number: Word) -> None:
    count = station.ring_word_count
    words = stack(count * WORD)
    c.memcpy(words, station.ring_words, count * WORD)
    words[count - 4] = number
    words[count - 3] = number + 1
    station.ring_entry(words)


def announce(is_urgent: Word) -> None:
    """Unless it is urgent, a worker that is busy now may as well come to it next."""
    increase(NEWS, 1)  # A full barrier, which pairs with the fence of a worker that goes to sleep.
    if acquire(address(DUTY.duty_spinner)):
        return
    if is_urgent or not acquire(address(DUTY.duty_touring)) or not DUTY.duty_dozer:
        wake_one()


def stir(station: Word) -> None:
    announce(True)


def wake_one() -> None:
    for number in range(1, HALL.hall_workers + 1):
        if wake(c.seat_table + number * SEAT_BYTES):
            return


def attach(station: Word) -> Word:
    """Gives how many workers it has, or -1 if there are too many rings."""
    place = 0
    while place < MOST_RINGS and RINGS[place]:
        place += 1
    if place == MOST_RINGS:
        return -1
    release(address(HALL.hall_wanted), HALL.hall_wanted + station.ring_workers)
    workers = c.set_errand(attend, min(HALL.hall_wanted, MAX_THREADS))
    count_in(workers)
    release(address(RINGS[place]), station)
    release(address(HALL.hall_places), max(HALL.hall_places, place + 1))
    return min(station.ring_workers, workers)


def detach(station: Word) -> None:
    """None of its tasks may be running."""
    place = 0
    while place < HALL.hall_places and RINGS[place] != station:
        place += 1
    if place == HALL.hall_places:
        return
    release(address(RINGS[place]), 0)
    while HALL.hall_places and not RINGS[HALL.hall_places - 1]:
        HALL.hall_places -= 1
    fence()
    for number in range(1, HALL.hall_workers + 1):
        while acquire(address((c.seat_table + number * SEAT_BYTES)[HAZARD])) == station:
            c.sched_yield()
    if increase(address(HALL.hall_wanted), -station.ring_workers) == station.ring_workers:
        increase(NEWS, 1)
        c.set_errand(0, 0)


def forget_rings() -> None:
    """After a fork, the child has none."""
    c.memset(HALL, 0, size_of(Hall))
    c.memset(DUTY, 0, size_of(Duty))
    c.memset(RINGS, 0, MOST_RINGS * WORD)
