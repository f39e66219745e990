"""A graph of tasks as the scheduler reads it, and the memory in which one run keeps its state."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.native.routines.scratch import LINE
from tunewright.backends.cpu.native.subset import layout

# The words of the launch: those of every kernel, these three, and then the pieces' bases.
LAUNCHER, THREADS, FAULT, GRAPH, NOTHING, WORKSPACE = range(6)
BITS = 64

# Words that several threads change have a line each. Offsets are in bytes.
RUN_FINISHED, RUN_FAULT_LOCK, RUN_DESKS = LINE, 2 * LINE, 3 * LINE
DESK_LOOP, DESK_FAULT, DESK_READY = LINE, 2 * LINE, 4 * LINE


@layout
class GraphRow(NamedTuple):
    graph_roots: int
    """The marks of the tasks that wait for nothing."""
    graph_sinks: int
    """The number of tasks that nothing waits for."""
    graph_desks: int
    graph_desk_bytes: int
    graph_ready_words: int
    """A desk has a bit for each task whose home it is, in the program's order."""
    graph_tasks: int
    """A task for each of those bits, desk after desk."""
    graph_words_at: int
    """Where in a desk a piece's words go."""
    graph_state_bytes: int
    graph_scratch: int
    """The most that a piece has needed so far."""


@layout
class TaskRow(NamedTuple):
    task_pieces: int
    task_signals: int


@layout
class Signal(NamedTuple):
    signal_needs: int
    signal_counter: int
    """Its offset in the state. There is none if one signal is enough."""
    signal_marks: int


@layout
class Mark(NamedTuple):
    """Tasks that become ready together, and whose bits lie in one word."""

    mark_desk: int
    mark_word: int
    mark_bits: int
    mark_roams: int
    """Any thread that frees the first of them may keep it."""


@layout
class PieceRow(NamedTuple):
    piece_entry: int
    piece_words: int
    """A table of offsets from the launch's words, one for each word of the parameters."""
    piece_launch: int
    """Launches count from one."""
    piece_rank: int
    """Its place in the order of the program."""
    piece_threads: int
    piece_first: int = 0
    piece_end: int = 0
    piece_groups: int = 0
    """Those of the whole launch, or 0 if it runs them all."""


@layout
class Run(NamedTuple):
    """The start of the state."""

    run_words: int
    run_graph: int
    run_failed_rank: int
    run_status: int


@layout
class Desk(NamedTuple):
    """One thread's own."""

    desk_run: int
    desk_number: int
    desk_piece: int
    desk_scratch: int
    desk_scratch_bytes: int
    desk_scratch_user: int
    """The loop whose packed operands the scratch may still hold."""
    desk_loops: int


@layout
class SharedLoop(NamedTuple):
    """A parallel loop that a thread offers to the idle ones."""

    loop_unclaimed: int
    loop_completed: int
    loop_body: int
    loop_environment: int
    loop_groups: int
    loop_scratch_bytes: int
    loop_name: int
    loop_status: int
