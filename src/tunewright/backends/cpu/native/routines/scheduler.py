"""Runs a graph of tasks, as one kernel.

A task that ends adds to counters, and the thread that fills one frees the tasks behind it. It keeps
one of them, whose inputs are in its cache, and queues the rest at their homes. A thread serves its
own queue first and then the others, so any number of threads finishes the graph, one included.
Each task is queued at most once, so a queue never wraps.
"""

from __future__ import annotations

from tunewright.backends.cpu.native.routines.pieces import (
    add_to,
    help_with,
    pause,
    prepare_words,
    run_piece,
)
from tunewright.backends.cpu.native.routines.task_table import (
    DESK_LOOP,
    DESK_QUEUE,
    DESK_QUEUED,
    DESK_TAKEN,
    GRAPH,
    LAUNCHER,
    RUN_DESKS,
    RUN_FINISHED,
    THREADS,
    WORKSPACE,
    PieceRow,
    Signal,
    TaskLink,
)
from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    acquire,
    address,
    c,
    each,
    release,
    replace,
    stack,
)

NO_FAULT = 1 << 62


def run_graph(words: Word) -> Word:
    """A kernel's entry. A positive status is the number of the launch that failed."""
    graph = words[GRAPH]
    run = words[WORKSPACE]
    c.memset(run, 0, graph.graph_state_bytes)
    run.run_words = words
    run.run_graph = graph
    run.run_failed_rank = NO_FAULT
    for root in each(TaskLink, graph.graph_roots):
        enqueue(run, root.linked_task)
    environment = stack(3 * WORD)
    environment[0] = words
    environment[1] = run
    environment[2] = acquire(address(graph.graph_scratch))
    status = words[LAUNCHER](serve, environment, graph.graph_desks, words[THREADS], environment[2])
    if status:
        return status
    return run.run_status


def serve(environment: Word, number: Word, end: Word, scratch: Word) -> Word:
    run = environment[1]
    desk = desk_at(run, number)
    desk.desk_run = run
    desk.desk_number = number
    desk.desk_scratch = scratch
    desk.desk_scratch_bytes = environment[2]
    prepare_words(desk)
    spins = 0
    while acquire(run + RUN_FINISHED) != run.run_graph.graph_sinks:
        while find_work(desk):
            spins = 0
        spins = pause(spins)
    return 0


def desk_at(run: Word, number: Word) -> Word:
    return run + RUN_DESKS + number * run.run_graph.graph_desk_bytes


def find_work(desk: Word) -> Word:
    run = desk.desk_run
    desks = run.run_graph.graph_desks
    for step in range(desks):
        other = desk_at(run, (desk.desk_number + step) % desks)
        task = dequeue(other)
        if task:
            while task:
                task = run_task(desk, task)
            return True
        if help_with(desk, other + DESK_LOOP):
            return True
    return False


def run_task(desk: Word, task: Word) -> Word:
    """Gives the task to run next, if it has freed one for this thread."""
    run = desk.desk_run
    for piece in each(PieceRow, task.task_pieces):
        run_piece(desk, piece)
    if not task.task_signals[0]:
        add_to(run + RUN_FINISHED, 1)
    kept = 0
    for signal in each(Signal, task.task_signals):
        needs = signal.signal_needs
        if needs == 1 or add_to(run + signal.signal_counter, 1) == needs - 1:
            for link in each(TaskLink, signal.signal_frees):
                freed = link.linked_task
                if not kept and (freed.task_roams or freed.task_home == desk.desk_number):
                    kept = freed
                else:
                    enqueue(run, freed)
    return kept


def enqueue(run: Word, task: Word) -> None:
    desk = desk_at(run, task.task_home)
    release(desk + DESK_QUEUE + add_to(desk + DESK_QUEUED, 1) * WORD, task)


def dequeue(desk: Word) -> Word:
    """The oldest task, or 0. A queue ends in a zero word."""
    while True:
        taken = acquire(desk + DESK_TAKEN)
        task = acquire(desk + DESK_QUEUE + taken * WORD)
        if not task or replace(desk + DESK_TAKEN, taken, taken + 1):
            return task
