"""The worker threads, and `parallel_for`.

Every thread of a launch has a seat, and the caller has the first. The caller deals the groups out
in contiguous shares and invites the workers. A thread walks its share from the front, and then
takes the back half of another's. When nothing is left, the caller withdraws the invitations that
were not accepted, so it waits only for workers that are running.

Between launches the workers may have an errand, such as a megakernel's tasks. One that starts a
launch of its own leaves its seat to the first worker that the launch would not have had.

A caller that has a `Team` fills the seats with its threads, unless the workers have an errand.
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
    increase,
    layout,
    relax,
    release,
    replace,
    size_of,
    stack,
    static,
)

NO_MEMORY = -1
MAX_THREADS = 512
WORKER_SPIN_NS = 80_000
# A nap delays the result, so a caller spins until one would be a small part of its wait.
CALLER_SPIN_NS = 1_000_000
NAP_US = 50
SECOND = 1_000_000_000
CLOCK_REALTIME = 0
SPINS_PER_CHECK = 64
STACK_BYTES = 8 << 20
OPAQUE_BYTES = 128  # Enough for any system's mutex, condition, signal set or thread attributes.

IDLE, INVITED, WORKING, DISMISSED = range(4)

# A share is `back << 32 | front`, so that one atomic step moves either end. It counts in units of
# as many groups as keep it in range.
MAX_UNITS = 1 << 30
FRONT = (1 << 32) - 1


@layout
class Seat(NamedTuple):
    state: int
    share: int
    asleep: int
    thread: int


@layout
class Job(NamedTuple):
    body: int
    environment: int
    groups: int
    unit: int
    seats: int
    scratch_bytes: int
    status: int
    vacated: int
    """The number of the worker that is the caller, or 0."""


@layout
class Crew(NamedTuple):
    busy: int
    workers: int
    hiring: int
    """A lock on the number of workers."""
    permanent: int
    """So many have been wanted by a launch, and never leave."""
    errand: int
    """`errand(seat, number, spin_ns)` returns when the seat is invited, or the errand is over."""
    notices: int
    """Counts the changes that a sleeping worker must not miss."""


@layout
class Team(NamedTuple):
    """Another library's threads. Without the two functions, it only limits the seats."""

    headcount: int
    muster: int
    """OpenMP's `GOMP_parallel`."""
    member_number: int


MUTEX, CONDITION, SEAT_BYTES = OPAQUE_BYTES, 2 * OPAQUE_BYTES, 3 * OPAQUE_BYTES
SEATS = static((MAX_THREADS + 1) * SEAT_BYTES)
JOB = static(128)
CREW = static(128)


def parallel_for(body: Word, environment: Word, groups: Word, threads: Word, size: Word) -> Word:
    """Run `body` over all groups, with `size` bytes of scratch a thread. Gives the first fault."""
    seats = min(min(threads, groups), MAX_THREADS)
    team: Word = 0
    if seats > 1 and not acquire(address(CREW.errand)):
        team = c.pthread_getspecific(c.team_key)
    if team:
        seats = min(seats, team.headcount)
        if not team.muster:
            team = 0
    if seats <= 1 or not replace(address(CREW.busy), 0, 1):
        return run_alone(body, environment, groups, size)
    JOB.vacated = own_number()
    if JOB.vacated:
        seats = min(seats, CREW.workers)
    elif not team and CREW.permanent < seats - 1:
        hire(seats - 1, True)
        seats = CREW.permanent + 1
    JOB.body = body
    JOB.environment = environment
    JOB.groups = groups
    JOB.unit = (groups - 1) // MAX_UNITS + 1
    JOB.seats = seats
    JOB.scratch_bytes = size
    JOB.status = 0
    units = (groups - 1) // JOB.unit + 1
    for number in range(seats):
        seat_in_job(number).share = units * (number + 1) // seats << 32 | units * number // seats
    if team:
        # Always all of it: OpenMP ends the threads that a job leaves out.
        team.muster(serve_in_team, team, team.headcount, 0)
    else:
        run_with_workers(seats)
    status = JOB.status
    release(address(CREW.busy), 0)
    return status


def run_with_workers(seats: Word) -> None:
    # Last first: a worker wakes those after it, which must by then be invited.
    for number in range(1, seats):
        release(address(seat_in_job(seats - number).state), INVITED)
    take_part(0)
    for number in range(1, seats):
        dismiss(seat_in_job(number))


def serve_in_team(team: Word) -> None:
    number = c_int(team.member_number())
    if number < JOB.seats:
        run_shares(number)


def forget_workers() -> None:
    """After a fork, the child has none."""
    c.memset(CREW, 0, size_of(Crew))


def seat_at(number: Word) -> Word:
    return SEATS + number * SEAT_BYTES


def seat_in_job(number: Word) -> Word:
    if number and number == JOB.vacated:
        return seat_at(JOB.seats)
    return seat_at(number)


def own_number() -> Word:
    if acquire(address(CREW.errand)):
        thread = c.pthread_self()
        for number in range(1, CREW.workers + 1):
            if seat_at(number).thread == thread:
                return number
    return 0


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
        wake(seat_in_job(follower))
    run_shares(number)


def run_shares(number: Word) -> None:
    scratch = 0
    if JOB.scratch_bytes > 0:
        scratch = borrow_scratch(JOB.scratch_bytes)
        if not scratch:
            replace(address(JOB.status), 0, NO_MEMORY)
            return
    own = address(seat_in_job(number).share)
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
        victim = address(seat_in_job((thief + step) % JOB.seats).share)
        share = acquire(victim)
        while share >> 32 > share & FRONT:
            back = share >> 32
            middle = back + (share & FRONT) >> 1
            if replace(victim, share, middle << 32 | share & FRONT):
                release(address(seat_in_job(thief).share), back << 32 | middle)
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
        notices = acquire(address(CREW.notices))
        errand = acquire(address(CREW.errand))
        if acquire(address(seat.state)) == DISMISSED:
            return
        if errand:
            errand(seat, number, WORKER_SPIN_NS)
        elif not spin_until(seat, INVITED, WORKER_SPIN_NS):
            sleep(seat, address(CREW.notices), notices, 0)
        if replace(address(seat.state), INVITED, WORKING):
            if number == JOB.seats:
                take_part(JOB.vacated)
            else:
                take_part(number)
            release(address(seat.state), IDLE)


def spin_until(seat: Word, state: Word, patience: Word) -> Word:
    """False if the state has not come after so many nanoseconds."""
    deadline = 0
    while True:
        for _ in range(SPINS_PER_CHECK):
            if acquire(address(seat.state)) == state:
                return True
            relax()
        now = clock(c.CLOCK_MONOTONIC)
        if not deadline:
            deadline = now + patience
        elif now > deadline:
            return False
        elif deadline - now < patience * 3 // 4:
            c.sched_yield()  # The awaited thread may be waiting for this very core.


def clock(which: Word) -> Word:
    time = stack(2 * WORD)
    c.clock_gettime(which, time)
    return time[0] * SECOND + time[1]


def sleep(seat: Word, watched: Word, seen: Word, most_ns: Word) -> None:
    """Until it is woken, unless the watched word has changed. For 0 nanoseconds, without limit."""
    c.pthread_mutex_lock(seat + MUTEX)
    release(address(seat.asleep), True)
    # With the waker's fence, this makes sure that one of the two sees the other's write.
    fence()
    if acquire(address(seat.state)) == IDLE and acquire(watched) == seen:
        if most_ns:
            time = stack(2 * WORD)
            end = clock(CLOCK_REALTIME) + most_ns
            time[0] = end // SECOND
            time[1] = end % SECOND
            c.pthread_cond_timedwait(seat + CONDITION, seat + MUTEX, time)
        else:
            c.pthread_cond_wait(seat + CONDITION, seat + MUTEX)
    release(address(seat.asleep), False)
    c.pthread_mutex_unlock(seat + MUTEX)


def wake(seat: Word) -> Word:
    if acquire(address(seat.asleep)) and replace(address(seat.asleep), True, False):
        c.pthread_mutex_lock(seat + MUTEX)
        c.pthread_mutex_unlock(seat + MUTEX)
        c.pthread_cond_signal(seat + CONDITION)
        return True
    return False


def set_errand(errand: Word, wanted: Word) -> Word:
    """Gives the number of workers. With no errand, those that only an errand needed leave."""
    hire(wanted, False)
    lock_hiring()
    release(address(CREW.errand), errand)
    increase(address(CREW.notices), 1)
    for number in range(1, CREW.workers + 1):
        wake(seat_at(number))
    while not errand and CREW.workers > CREW.permanent:
        seat = seat_at(CREW.workers)
        release(address(seat.state), DISMISSED)
        fence()
        wake(seat)
        c.pthread_join(seat.thread, 0)
        CREW.workers -= 1
    release(address(CREW.hiring), 0)
    return CREW.workers


def lock_hiring() -> None:
    while not replace(address(CREW.hiring), 0, 1):
        c.usleep(NAP_US)


def hire(wanted: Word, for_good: Word) -> None:
    """Start as many as the system allows."""
    attributes = stack(OPAQUE_BYTES)
    lock_hiring()
    c.pthread_attr_init(attributes)
    c.pthread_attr_setstacksize(attributes, STACK_BYTES)
    while CREW.workers < wanted and start_worker(CREW.workers + 1, attributes):
        CREW.workers += 1
    c.pthread_attr_destroy(attributes)
    if for_good:
        CREW.permanent = min(wanted, CREW.workers)
    release(address(CREW.hiring), 0)


def start_worker(number: Word, attributes: Word) -> Word:
    seat = seat_at(number)
    # Its share is left alone, since a team's thread may have the seat.
    seat.state = IDLE
    seat.asleep = False
    seat.thread = 0
    c.pthread_mutex_init(seat + MUTEX, 0)
    c.pthread_cond_init(seat + CONDITION, 0)
    return start_thread(address(seat.thread), attributes, work, number) == 0


def start_thread(handle: Word, attributes: Word, routine: Word, argument: Word) -> Word:
    """Gives an `errno`. The thread inherits a mask that blocks every signal."""
    signals = stack(OPAQUE_BYTES)
    before = stack(OPAQUE_BYTES)
    c.sigfillset(signals)
    c.pthread_sigmask(c.SIG_SETMASK, signals, before)
    refusal = c_int(c.pthread_create(handle, attributes, routine, argument))
    c.pthread_sigmask(c.SIG_SETMASK, before, 0)
    return refusal
