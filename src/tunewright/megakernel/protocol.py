"""The memory that a host and its workers share: a ring of slots, and a control block.

All of it is words of one integer type. A slot goes round these states:

    EMPTY -host-> PUBLISHED -worker-> CLAIMED -worker-> DONE or FAULT -host-> EMPTY

Whoever moves a slot on writes its other words first, and releases the status; whoever reads them
acquires the status first. The host may also claim a slot, to cancel it. The status holds the task's
sequence number, so a claim cannot succeed on a slot that has been reused meanwhile.

A dependency is a slot's index, and holds while that slot has an older, unfinished task. Before the
host empties a slot that failed, it must fail the dependants that are still published.
"""

from __future__ import annotations

from enum import IntEnum

EMPTY, PUBLISHED, CLAIMED, DONE, FAULT = range(5)
STATE_BITS = 3
STATE_MASK = (1 << STATE_BITS) - 1
"""A status is `sequence << STATE_BITS | state`. Sequences may wrap: only differences count."""

# A slot's words. What a small task needs comes first, to share cache lines.
STATUS, OPCODE, TENANT, RANK, DEPENDENCY_COUNT, CODE, RESULT, ORDER, ARGUMENTS = range(9)
"""The ready task of least `RANK` runs first. `ORDER` counts the tasks that ended before it."""
ARGUMENT_WORDS, MOST_DEPENDENCIES = 16, 8
DEPENDENCIES = ARGUMENTS + ARGUMENT_WORDS
SLOT_WORDS = DEPENDENCIES + MOST_DEPENDENCIES

# What a task ends with, in `CODE`. An op's own codes are positive, or just below zero.
SUCCESS = 0
NO_MEMORY, PENDING, CANCELLED, DEPENDENCY_FAILED, UNKNOWN_OPCODE = range(-104, -99)
"""An op gives `PENDING` to leave its slot claimed. Something else then ends the task."""


class Opcode(IntEnum):
    """The user's ops are numbered from `FIRST_USER_OPCODE`.

    | op | arguments | result |
    | --- | --- | --- |
    | `STORE` | width, place, value | |
    | `LOAD` | width, place | the element |
    | `ATOMIC_ADD` | width, place, value | what it held |
    | `CAS` | width, place, value, expected | what it held |
    | `COPY` | width, place, source, count | |

    The width, in bytes, picks the heap whose elements the places and the count are in. `FENCE` and
    `SHUTDOWN` wait for all older tasks. `JOIN` does nothing: the host adds it where a task has more
    dependencies than a slot holds. `READ` and `WRITE` run as the user's ops do.
    """

    NOOP = 0
    STORE = 1
    LOAD = 2
    ATOMIC_ADD = 3
    CAS = 4
    COPY = 5
    FENCE = 6
    SHUTDOWN = 7
    JOIN = 8
    READ = 9
    WRITE = 10


FIRST_USER_OPCODE = len(Opcode)
MOST_OPCODES = MOST_TENANTS = 256

# The control block's words. Those that the host writes lie apart from those that workers write.
EPOCH = 0
"""The tasks ever published. It may lag behind the slots for a moment."""
STOP, RANKED, OPCODE_COUNT, POLL, POLL_CONTEXT = range(16, 21)
"""Unless `RANKED` is set, ranks are in ring order. `POLL` is a function's address, or 0."""
TAKEN, FINISHED, FAULTS, CANCELLATIONS, SKIPS = range(32, 37)
"""The tasks ever claimed, and ended. The last three divide those that failed, by their code."""
PAUSED = 48
BY_TENANT = PAUSED + MOST_TENANTS
BY_OPCODE = BY_TENANT + MOST_TENANTS
"""A word for each: whether it is paused, and how many of its tasks are done."""
CONTROL_WORDS = BY_OPCODE + MOST_OPCODES

# Each worker has a row of words that last from one launch to the next.
CURSOR = 0
"""Where its search starts: at first in its own shard, and then after its last task."""
WORKER_WORDS = 16

PRIORITIES = ("urgent", "high", "normal", "low", "idle")
NORMAL = PRIORITIES.index("normal")


def rank_step(slot_count: int) -> int:
    """A rank is `sequence + priority * step`, so only so many later tasks can overtake one."""
    return 2 * slot_count
