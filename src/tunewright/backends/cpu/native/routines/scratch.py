"""Each thread's scratch memory, kept between launches."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.native.subset import WORD, Word, c, c_int, layout, stack

LINE = 64
LARGEST_KEPT = 32 << 20
# A block goes back to the system once so many launches in a row have needed little of it.
IDLE_LAUNCHES = 64


@layout
class Scratch(NamedTuple):
    """The cache line before the memory that a kernel sees."""

    room: int
    underused: int


def borrow_scratch(size: Word) -> Word:
    """Aligned memory whose first line is zero, or 0. A nested launch gets a block of its own."""
    block = c.pthread_getspecific(c.scratch_key)
    c.pthread_setspecific(c.scratch_key, 0)
    if not block or block.room < size:
        c.free(block)
        found = stack(WORD)
        if c_int(c.posix_memalign(found, LINE, size + 2 * LINE)):
            return 0
        block = found[0]
        block.room = size
    if size > block.room >> 2:
        block.underused = 0
    else:
        block.underused += 1
    c.memset(block + LINE, 0, LINE)
    return block + LINE


def return_scratch(memory: Word) -> None:
    block = memory - LINE
    if block.room > LARGEST_KEPT or block.underused > IDLE_LAUNCHES:
        c.free(block)
    else:
        c.free(c.pthread_getspecific(c.scratch_key))
        c.pthread_setspecific(c.scratch_key, block)
