"""Stands in for a kernel's entry while a profile is open, and logs how long the kernel takes."""

from __future__ import annotations

from tunewright.backends.cpu.native.routines.workers import clock
from tunewright.backends.cpu.native.subset import WORD, Word, address, c, increase, release

ENTRY, LABEL, OWN_WORDS = range(3)  # The words that come before the kernel's.
ROW_WORDS = 4


def timed(words: Word) -> Word:
    """A row is the start, the duration, the label and the thread. Its start is written last."""
    entry = words[ENTRY]
    start = clock(c.log_clock)
    status = entry(words + OWN_WORDS * WORD)
    end = clock(c.log_clock)
    number = increase(c.log_length, 1)
    if number < c.log_capacity:
        row = c.log_rows + number * ROW_WORDS * WORD
        row[1] = end - start
        row[2] = words[LABEL]
        row[3] = c.pthread_self()
        release(address(row[0]), start)
    return status
