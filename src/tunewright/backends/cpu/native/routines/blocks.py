"""A bounded cache of large memory blocks, so that a repeated call takes no page faults.

It serves NumPy as an allocator, whose functions all take an unused context first.
"""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    address,
    c,
    c_int,
    layout,
    release,
    replace,
    stack,
    static,
)

PAGE = 4096
HUGE_PAGE = 2 << 20
LARGEST_REQUEST = 1 << 60
MAX_BLOCKS = 32
# A block starts with its size. Its data is half a page in, far from where `malloc` starts large
# arrays: a load stalls behind a recent store to the same place in another page.
HEADER = PAGE // 2


@layout
class Shelf(NamedTuple):
    locked: int
    held: int
    held_bytes: int


SHELF = static(64)
BLOCKS = static(MAX_BLOCKS * WORD)  # Oldest first.


def allocate(context: Word, size: Word) -> Word:
    if size < 0 or size > LARGEST_REQUEST:
        return 0
    needed = size + HEADER + PAGE - 1 & -PAGE
    block = 0
    # Nobody waits for the shelf: whoever finds it in use goes to the system.
    if replace(address(SHELF.locked), 0, 1):
        block = reuse(needed)
        if not block:
            block = fresh(needed)
        while not block and SHELF.held:
            c.free(remove(0))
            block = fresh(needed)
        release(address(SHELF.locked), 0)
    else:
        block = fresh(needed)
    if not block:
        return 0
    return block + HEADER


def allocate_zeroed(context: Word, count: Word, size: Word) -> Word:
    data = allocate(context, count * size)
    if data:
        c.memset(data, 0, count * size)
    return data


def reallocate(context: Word, old: Word, size: Word) -> Word:
    data = allocate(context, size)
    if data and old:
        c.memcpy(data, old, min(size, (old - HEADER)[0] - HEADER))
        give_back(context, old, 0)
    return data


def give_back(context: Word, data: Word, size: Word) -> None:
    if not data:
        return
    block = data - HEADER
    if block[0] > c.shelf_limit or not replace(address(SHELF.locked), 0, 1):
        c.free(block)
        return
    while SHELF.held == MAX_BLOCKS or SHELF.held_bytes + block[0] > c.shelf_limit:
        c.free(remove(0))
    BLOCKS[SHELF.held] = block
    SHELF.held += 1
    SHELF.held_bytes += block[0]
    release(address(SHELF.locked), 0)


def reuse(needed: Word) -> Word:
    """The most recently used block that is no more than an eighth too large."""
    position = SHELF.held
    while position:
        position -= 1
        spare = BLOCKS[position][0] - needed
        if spare >= 0 and spare <= needed >> 3:
            return remove(position)
    return 0


def remove(position: Word) -> Word:
    block = BLOCKS[position]
    SHELF.held -= 1
    SHELF.held_bytes -= block[0]
    for later in range(position, SHELF.held):
        BLOCKS[later] = BLOCKS[later + 1]
    return block


def fresh(size: Word) -> Word:
    found = stack(WORD)
    alignment = PAGE
    if size >= HUGE_PAGE:
        alignment = HUGE_PAGE
    if c_int(c.posix_memalign(found, alignment, size)):
        return 0
    block = found[0]
    if size >= HUGE_PAGE and c.huge_page_advice:
        c.madvise(block, size, c.huge_page_advice)
    block[0] = size
    return block


def new_array(handler: Word, dtype: Word, rank: Word, shape: Word) -> Word:
    """An array that owns memory from the handler. Its strides follow its shape in memory."""
    previous = c.PyDataMem_SetHandler(handler)
    if not previous:
        return 0
    c.Py_IncRef(dtype)
    strides = shape + rank * WORD
    array = c.PyArray_NewFromDescr(c.ndarray, dtype, rank, shape, strides, 0, 0, 0)
    error = stack(3 * WORD)
    c.PyErr_Fetch(error, error + WORD, error + 2 * WORD)
    c.Py_DecRef(c.PyDataMem_SetHandler(previous))
    c.Py_DecRef(previous)
    c.PyErr_Restore(error[0], error[1], error[2])
    return array
