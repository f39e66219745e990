"""The worker threads, and `parallel_for`.

Every thread of a launch has a seat, and the caller has the first. The caller deals the groups out
in contiguous shares and invites the workers. A thread walks its share from the front, and then
takes the back half of another's. When nothing is left, the caller withdraws the invitations that
were not accepted, so it waits only for workers that are running.
"""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.native.routines.scratch import borrow_scratch, return_scratch
from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    acquire,
    address,
    c,
    c_int,
    fence,
    layout,
    relax,
    release,
    replace,
    stack,
    static,
)

NO_MEMORY = -1
MAX_THREADS = 512
WORKER_SPIN_NS = 80_000
# A nap delays the result, so a caller spins until one would be a small part of its wait.
CALLER_SPIN_NS = 1_000_000
NAP_US = 50
SPINS_PER_CHECK = 64
STACK_BYTES = 8 << 20
OPAQUE_BYTES = 128  # Enough for any system's mutex, condition, signal set or thread attributes.

IDLE, INVITED, WORKING = 0, 1, 2

# A share is `back << 32 | front`, so that one atomic step moves either end. It counts in units of
# as many groups as keep it in range.
MAX_UNITS = 1 << 30
FRONT = (1 << 32) - 1


@layout
class Seat(NamedTuple):
    state: int
    share: int
    asleep: int


@layout
class Job(NamedTuple):
    body: int
    environment: int
    groups: int
    unit: int
    seats: int
    scratch_bytes: int
    status: int


@layout
class Crew(NamedTuple):
    busy: int
    workers: int


MUTEX, CONDITION, SEAT_BYTES = OPAQUE_BYTES, 2 * OPAQUE_BYTES, 3 * OPAQUE_BYTES
SEATS = static(MAX_THREADS * SEAT_BYTES)
JOB = static(128)
CREW = static(128)


def parallel_for(body: Word, environment: Word, groups: Word, threads: Word, size: Word) -> Word:
    """Run `body` over all groups, with `size` bytes of scratch a thread. Gives the first fault."""
    seats = min(min(threads, groups), MAX_THREADS)
    if seats <= 1 or not replace(address(CREW.busy), 0, 1):
        return run_alone(body, environment, groups, size)
    if CREW.workers < seats - 1:
        start_workers(seats - 1)
        seats = CREW.workers + 1
    JOB.body = body
    JOB.environment = environment
    JOB.groups = groups
    JOB.unit = (groups - 1) // MAX_UNITS + 1
    JOB.seats = seats
    JOB.scratch_bytes = size
    JOB.status = 0
    units = (groups - 1) // JOB.unit + 1
    for number in range(seats):
        seat_at(number).share = units * (number + 1) // seats << 32 | units * number // seats
    # Last first: a worker wakes those after it, which must by then be invited.
    for number in range(1, seats):
        release(address(seat_at(seats - number).state), INVITED)
    take_part(0)
    for number in range(1, seats):
        dismiss(seat_at(number))
    status = JOB.status
    release(address(CREW.busy), 0)
    return status


def forget_workers() -> None:
    """After a fork, the child has none."""
    CREW.busy = 0
    CREW.workers = 0


def seat_at(number: Word) -> Word:
    return SEATS + number * SEAT_BYTES


def run_alone(body: Word, environment: Word, groups: Word, size: Word) -> Word:
    if groups <= 0:
        return 0
    if size <= 0:
        return body(environment, 0, groups, 0)
    scratch = borrow_scratch(size)
    if not scratch:
        return NO_MEMORY
    status = body(environment, 0, groups, scratch)
    return_scratch(scratch)
    return status


def take_part(number: Word) -> None:
    # Waking costs a system call, so it spreads as a tree.
    fence()
    for follower in range(2 * number + 1, min(2 * number + 3, JOB.seats)):
        wake(seat_at(follower))
    scratch = 0
    if JOB.scratch_bytes > 0:
        scratch = borrow_scratch(JOB.scratch_bytes)
        if not scratch:
            replace(address(JOB.status), 0, NO_MEMORY)
            return
    own = address(seat_at(number).share)
    while not acquire(address(JOB.status)) and (run_chunk(own, scratch) or steal(number)):
        pass
    if scratch:
        return_scratch(scratch)


def run_chunk(own: Word, scratch: Word) -> Word:
    """Run the first quarter of the share, unless a thief comes between. False if it is empty."""
    share = acquire(own)
    front = share & FRONT
    taken = (share >> 32) - front + 3 >> 2
    if taken and replace(own, share, share + taken):
        end = min((front + taken) * JOB.unit, JOB.groups)
        status = JOB.body(JOB.environment, front * JOB.unit, end, scratch)
        if status:
            replace(address(JOB.status), 0, status)
    return taken


def steal(thief: Word) -> Word:
    """Make the back half of another share the thief's own. False if all are empty."""
    for step in range(1, JOB.seats):
        victim = address(seat_at((thief + step) % JOB.seats).share)
        share = acquire(victim)
        while share >> 32 > share & FRONT:
            back = share >> 32
            middle = back + (share & FRONT) >> 1
            if replace(victim, share, middle << 32 | share & FRONT):
                release(address(seat_at(thief).share), back << 32 | middle)
                return True
            share = acquire(victim)
    return False


def dismiss(seat: Word) -> None:
    if not replace(address(seat.state), INVITED, IDLE):
        while not spin_until(seat, IDLE, CALLER_SPIN_NS):
            c.usleep(NAP_US)


def work(number: Word) -> None:
    seat = seat_at(number)
    while True:
        if not spin_until(seat, INVITED, WORKER_SPIN_NS):
            sleep(seat)
        elif replace(address(seat.state), INVITED, WORKING):
            take_part(number)
            release(address(seat.state), IDLE)


def spin_until(seat: Word, state: Word, patience: Word) -> Word:
    """False if the state has not come after so many nanoseconds."""
    time = stack(2 * WORD)
    deadline = 0
    while True:
        for _ in range(SPINS_PER_CHECK):
            if acquire(address(seat.state)) == state:
                return True
            relax()
        c.clock_gettime(c.CLOCK_MONOTONIC, time)
        now = time[0] * 1_000_000_000 + time[1]
        if not deadline:
            deadline = now + patience
        elif now > deadline:
            return False
        elif deadline - now < patience * 3 // 4:
            c.sched_yield()  # The awaited thread may be waiting for this very core.


def sleep(seat: Word) -> None:
    c.pthread_mutex_lock(seat + MUTEX)
    release(address(seat.asleep), True)
    # With the waker's fence, this makes sure that one of the two sees the other's write.
    fence()
    while acquire(address(seat.asleep)) and acquire(address(seat.state)) != INVITED:
        c.pthread_cond_wait(seat + CONDITION, seat + MUTEX)
    release(address(seat.asleep), False)
    c.pthread_mutex_unlock(seat + MUTEX)


def wake(seat: Word) -> None:
    if acquire(address(seat.asleep)) and replace(address(seat.asleep), True, False):
        c.pthread_mutex_lock(seat + MUTEX)
        c.pthread_mutex_unlock(seat + MUTEX)
        c.pthread_cond_signal(seat + CONDITION)


def start_workers(wanted: Word) -> None:
    """Start as many as the system allows. They inherit a mask that blocks every signal."""
    signals = stack(OPAQUE_BYTES)
    before = stack(OPAQUE_BYTES)
    attributes = stack(OPAQUE_BYTES)
    c.sigfillset(signals)
    c.pthread_sigmask(c.SIG_SETMASK, signals, before)
    c.pthread_attr_init(attributes)
    c.pthread_attr_setstacksize(attributes, STACK_BYTES)
    while CREW.workers < wanted and start_worker(CREW.workers + 1, attributes):
        CREW.workers += 1
    c.pthread_attr_destroy(attributes)
    c.pthread_sigmask(c.SIG_SETMASK, before, 0)


def start_worker(number: Word, attributes: Word) -> Word:
    seat = seat_at(number)
    c.memset(seat, 0, SEAT_BYTES)
    c.pthread_mutex_init(seat + MUTEX, 0)
    c.pthread_cond_init(seat + CONDITION, 0)
    return c_int(c.pthread_create(stack(WORD), attributes, work, number)) == 0
