"""The ring's memory on a GPU, in 32-bit words.

A GPU's atomics are not atomic to its host, so each table has one side that writes it.

| table | written by | holds |
| --- | --- | --- |
| `orders` | the host | how many items are published, and whether to stop after them |
| `items` | the host | the slot of each item. An item is one group's share of a slot's tiles |
| `slots` | the host | a header, and then the arguments in cells of two words |
| `progress` | the device | for each slot, what only the device reads |
| `outcomes` | the device | for each slot, its status and its failure |
| `control` | the device | the protocol's control block, and then what resident groups share |

A status is the slot's stamp, which changes with each use, plus `DONE` or `FAULT`. So nothing has to
be cleared before a slot is used again.
"""

from __future__ import annotations

import numpy as np

from tunewright.megakernel import protocol

WORD = np.dtype(np.int32)

# orders
PUBLISHED, STOP = range(2)
ORDER_WORDS = 2

# slots
ROUTINE, STAMP, FLAGS, OPCODE, TENANT, FIRST_ITEM, SHARES, TILES, NEED_COUNT = range(9)
"""`ROUTINE` says which of the program's to run, and `OPCODE` under which op to count the task."""
NEEDS_AT = 10
"""A slot and a stamp for each."""
CELLS_AT = NEEDS_AT + 2 * protocol.MOST_DEPENDENCIES
SLOT_WORDS = 192
MOST_CELLS = (SLOT_WORDS - CELLS_AT) // 2

FIRST, LAST, FORGIVING, DOOMED = 1, 2, 4, 8
"""Flags: it is its task's first or last slot; it runs even if a need has failed; it is to fail."""

# progress and outcomes
STATUS = 0
ARRIVALS, BLAME = 1, 2
PROGRESS_WORDS = 4
MESSAGE, OPERANDS_AT = 1, 2
MOST_OPERANDS = 7
OUTCOME_WORDS = OPERANDS_AT + 2 * MOST_OPERANDS

STAMP_STEP, MOST_STAMPS = 1 << protocol.STATE_BITS, 1 << 27
FAILED_SHARE = 1 << 15
"""What a share that has failed adds to the arrivals, beside the one that every share adds."""
MOST_SHARES = FAILED_SHARE - 1

# control
ENDED_SLOTS, NEXT_ITEM, KNOWN_ITEMS, STOPPED, LEAVING, HELD_AT = (
    protocol.CONTROL_WORDS + n for n in range(6)
)
"""`KNOWN_ITEMS` and `STOPPED` repeat the orders. `LEAVING` is the number of the last launch to give
up. Then comes the item that each group holds."""
