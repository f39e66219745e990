"""Runs a graph of tasks, as one kernel.

A task that ends adds to counters, and the thread that fills one frees the tasks behind it. It keeps
one of them, whose inputs are in its cache, and marks the rest as ready at their homes. A thread
serves its own desk first and then the others, so any number of threads finishes the graph, one
included. It takes the earliest ready task, since the program's order is kind to caches as a rule.
"""

from __future__ import annotations

from tunewright.backends.cpu.native.routines.pieces import (
    help_with,
    pause,
    prepare_words,
    run_piece,
)
from tunewright.backends.cpu.native.routines.task_table import (
    BITS,
    DESK_LOOP,
    DESK_READY,
    GRAPH,
    LAUNCHER,
    RUN_DESKS,
    RUN_FINISHED,
    THREADS,
    WORKSPACE,
    Mark,
    PieceRow,
    Signal,
    TaskRow,
)
from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    acquire,
    address,
    c,
    double_of_int,
    each,
    increase,
    replace,
    size_of,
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
    for mark in each(Mark, graph.graph_roots):
        ready_at(run, mark.mark_desk, mark.mark_word)[0] = mark.mark_bits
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
        number = (desk.desk_number + step) % desks
        task = take_ready(run, number)
        if task:
            while task:
                task = run_task(desk, task)
            return True
        if help_with(desk, desk_at(run, number) + DESK_LOOP):
            return True
    return False


def run_task(desk: Word, task: Word) -> Word:
    """Gives the task to run next, if it has freed one for this thread."""
    run = desk.desk_run
    for piece in each(PieceRow, task.task_pieces):
        run_piece(desk, piece)
    if not task.task_signals[0]:
        increase(run + RUN_FINISHED, 1)
    kept = 0
    for signal in each(Signal, task.task_signals):
        needs = signal.signal_needs
        if needs == 1 or increase(run + signal.signal_counter, 1) == needs - 1:
            for mark in each(Mark, signal.signal_marks):
                bits = mark.mark_bits
                if not kept and (mark.mark_roams or mark.mark_desk == desk.desk_number):
                    kept = first_task(run, mark.mark_desk, mark.mark_word, bits)
                    bits &= bits - 1
                if bits:
                    increase(ready_at(run, mark.mark_desk, mark.mark_word), bits)
    return kept


def ready_at(run: Word, number: Word, word: Word) -> Word:
    return desk_at(run, number) + DESK_READY + word * WORD


def take_ready(run: Word, number: Word) -> Word:
    """The desk's earliest ready task, or 0."""
    for word in range(run.run_graph.graph_ready_words):
        ready = ready_at(run, number, word)
        bits = acquire(ready)
        while bits:
            if replace(ready, bits, bits & bits - 1):
                return first_task(run, number, word, bits)
            bits = acquire(ready)
    return 0


def first_task(run: Word, number: Word, word: Word, bits: Word) -> Word:
    graph = run.run_graph
    lowest = (double_of_int(bits & -bits) >> 52 & 2047) - 1023  # The exponent of a power of two.
    place = (number * graph.graph_ready_words + word) * BITS + lowest
    return graph.graph_tasks + place * size_of(TaskRow)
