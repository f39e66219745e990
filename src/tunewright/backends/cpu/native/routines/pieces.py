"""Runs a piece of a task: a kernel's entry, under a launcher that takes just the piece's groups.

A launcher finds its thread's desk in the word before the kernel's words, to which the first word of
a body's environment points.
"""

from __future__ import annotations

from tunewright.backends.cpu.native.routines.plan import FAULT_BYTES, FLAG_WORD, Offset
from tunewright.backends.cpu.native.routines.scratch import LARGEST_KEPT, LINE
from tunewright.backends.cpu.native.routines.task_table import (
    DESK_FAULT,
    DESK_LOOP,
    FAULT,
    GRAPH,
    LAUNCHER,
    RUN_FAULT_LOCK,
    THREADS,
)
from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    acquire,
    address,
    c,
    each,
    increase,
    relax,
    release,
    replace,
    stack,
)

WRONG_GROUPS = -3
SPINS_BEFORE_YIELDING, SPINS_BEFORE_NAPPING, NAP_US = 512, 4096, 50


def run_piece(desk: Word, piece: Word) -> None:
    """After a fault only earlier pieces run, so the one that is reported is the program's first."""
    run = desk.desk_run
    if piece.piece_rank < acquire(address(run.run_failed_rank)):
        bases = run.run_words
        words = desk + run.run_graph.graph_words_at
        words[THREADS] = piece.piece_threads
        cursor = words + GRAPH * WORD
        for word in each(Offset, piece.piece_words):
            cursor[0] = bases[word.slot] + word.offset
            cursor += WORD
        desk.desk_piece = piece
        status = piece.piece_entry(words)
        if status:
            report(desk, piece, status)


def prepare_words(desk: Word) -> None:
    words = desk + desk.desk_run.run_graph.graph_words_at
    words[-1] = desk
    words[LAUNCHER] = launch_groups
    words[FAULT] = desk + DESK_FAULT
    words[FAULT][FLAG_WORD] = desk.desk_run.run_words[FAULT][FLAG_WORD]


def report(desk: Word, piece: Word, status: Word) -> None:
    run = desk.desk_run
    while not replace(run + RUN_FAULT_LOCK, 0, 1):
        relax()
    if piece.piece_rank < run.run_failed_rank:
        release(address(run.run_failed_rank), piece.piece_rank)
        c.memcpy(run.run_words[FAULT], desk + DESK_FAULT, FAULT_BYTES)
        run.run_status = status
        if status > 0:
            run.run_status = piece.piece_launch
    release(run + RUN_FAULT_LOCK, 0)
    c.memset(desk + DESK_FAULT, 0, FLAG_WORD * WORD)


def launch_groups(body: Word, environment: Word, groups: Word, threads: Word, size: Word) -> Word:
    desk = environment[0][-1]
    piece = desk.desk_piece
    if piece.piece_groups:
        if groups != piece.piece_groups:
            return WRONG_GROUPS
        name = piece.piece_launch
        return run_groups(desk, body, environment, piece.piece_first, piece.piece_end, size, name)
    if groups <= 0:
        return 0
    desk.desk_loops += 1
    name = -(desk.desk_loops * desk.desk_run.run_graph.graph_desks + desk.desk_number)
    if min(threads, groups) <= 1:
        return run_groups(desk, body, environment, 0, groups, size, name)
    loop = desk + DESK_LOOP
    loop.loop_completed = 0
    loop.loop_body = body
    loop.loop_environment = environment
    loop.loop_groups = groups
    loop.loop_scratch_bytes = size
    loop.loop_name = name
    loop.loop_status = 0
    release(address(loop.loop_unclaimed), groups)
    while help_with(desk, loop):
        pass
    spins = 0
    while acquire(address(loop.loop_completed)) != groups:
        spins = pause(spins)
    return loop.loop_status


def help_with(desk: Word, loop: Word) -> Word:
    """Runs some of its groups. False if none is left."""
    left = acquire(address(loop.loop_unclaimed))
    if not left:
        return False
    taken = (left - 1) // (2 * desk.desk_run.run_graph.graph_desks) + 1
    # The rest is read only after the claim, which keeps the loop from ending.
    if replace(address(loop.loop_unclaimed), left, left - taken):
        if not acquire(address(loop.loop_status)):
            first = loop.loop_groups - left
            body = loop.loop_body
            size = loop.loop_scratch_bytes
            name = loop.loop_name
            status = run_groups(desk, body, loop.loop_environment, first, first + taken, size, name)
            if status:
                replace(address(loop.loop_status), 0, status)
        increase(address(loop.loop_completed), taken)
    return True


def run_groups(
    desk: Word, body: Word, environment: Word, first: Word, end: Word, size: Word, name: Word
) -> Word:
    if size > desk.desk_scratch_bytes:
        # Later runs start with enough. This one borrows through the launcher.
        run = desk.desk_run
        most = address(run.run_graph.graph_scratch)
        if size <= LARGEST_KEPT:
            release(most, max(acquire(most), size))
        call = stack(5 * WORD)
        call[0] = run.run_words
        call[1] = body
        call[2] = environment
        call[3] = first
        call[4] = end
        return run.run_words[LAUNCHER](run_with_scratch, call, 1, 1, size)
    if size > 0 and desk.desk_scratch_user != name:
        desk.desk_scratch_user = name
        c.memset(desk.desk_scratch, 0, LINE)
    return body(environment, first, end, desk.desk_scratch)


def run_with_scratch(call: Word, begin: Word, end: Word, scratch: Word) -> Word:
    return call[1](call[2], call[3], call[4], scratch)


def pause(spins: Word) -> Word:
    """Waits a moment, for longer as the spins add up. Gives their new number."""
    if spins < SPINS_BEFORE_YIELDING:
        relax()
    elif spins < SPINS_BEFORE_NAPPING:
        c.sched_yield()  # The awaited thread may be waiting for this very core.
    else:
        c.usleep(NAP_US)
    return spins + 1
