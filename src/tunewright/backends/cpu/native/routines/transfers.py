"""Threads that move file ranges into and out of arrays, so that workers never wait for a disk.

A worker queues a transfer under a lock that is never held across a file operation. An I/O thread
opens the file, moves the bytes, closes it, and pushes the transfer on a lock-free list of
completions, which the workers poll. So no more files are open than there are threads.
"""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.native.routines.workers import OPAQUE_BYTES, start_thread
from tunewright.backends.cpu.native.subset import (
    WORD,
    Word,
    acquire,
    address,
    c,
    c_int,
    each,
    layout,
    replace,
    size_of,
    stack,
)

MAX_IO_THREADS = 4
# One system call moves at most so much, which bounds the wait for an abandoned transfer.
PIECE_BYTES = 8 << 20
# A strided array goes through a buffer that stays in the cache.
BOUNCE_BYTES = 256 << 10
FILE_MODE = 0o666

# A transfer's failure is an `errno`, or this.
END_OF_FILE = -1
# The code of its task.
FAILED = 1


@layout
class Transfer(NamedTuple):
    """The array is `io_bytes` in runs of `io_run`. Its `Axis` records follow, innermost first.

    If `io_copy` is set, the bytes that move are kept there too.
    """

    io_path: int
    io_flags: int
    io_writes: int
    io_offset: int
    io_data: int
    io_bytes: int
    io_run: int
    io_copy: int
    io_moved: int
    io_failure: int
    io_slot: int
    io_next: int
    io_axes: int


@layout
class Axis(NamedTuple):
    axis_length: int
    axis_stride: int


@layout
class Queue(NamedTuple):
    """`io_stir(ring)` wakes a worker, and `io_complete(ring, slot, code, result)` ends a task."""

    io_ring: int
    io_stir: int
    io_complete: int
    io_completed: int
    io_first: int
    io_last: int
    io_unfinished: int
    io_threads: int
    io_closing: int
    io_abandoned: int


MUTEX, CONDITION, THREADS = OPAQUE_BYTES, 2 * OPAQUE_BYTES, 3 * OPAQUE_BYTES
QUEUE_BYTES = THREADS + MAX_IO_THREADS * WORD


def open_queue(queue: Word) -> None:
    c.pthread_mutex_init(queue + MUTEX, 0)
    c.pthread_cond_init(queue + CONDITION, 0)


def close_queue(queue: Word) -> None:
    """Wait for what is queued, and for the threads to end. No transfer may be started after."""
    c.pthread_mutex_lock(queue + MUTEX)
    queue.io_closing = True
    c.pthread_cond_broadcast(queue + CONDITION)
    c.pthread_mutex_unlock(queue + MUTEX)
    for number in range(queue.io_threads):
        c.pthread_join((queue + THREADS)[number], 0)
    queue.io_threads = 0


def start_transfer(arguments: Word, slot: Word) -> Word:
    """A task's op, whose arguments are this function, the queue and the transfer."""
    queue = arguments[1]
    transfer = arguments[2]
    transfer.io_slot = slot
    refusal = 0
    c.pthread_mutex_lock(queue + MUTEX)
    if queue.io_unfinished >= queue.io_threads and queue.io_threads < MAX_IO_THREADS:
        refusal = start_io_thread(queue)
    served = queue.io_threads
    if served:
        if queue.io_first:
            queue.io_last.io_next = transfer
        else:
            queue.io_first = transfer
        queue.io_last = transfer
        queue.io_unfinished += 1
    c.pthread_mutex_unlock(queue + MUTEX)
    if not served:
        transfer.io_failure = refusal
        return FAILED
    c.pthread_cond_signal(queue + CONDITION)
    return c.PENDING


def poll_completions(arguments: Word, _: Word) -> None:
    """Ends the tasks of all finished transfers. The second argument word is the queue."""
    queue = arguments[1]
    chain = acquire(address(queue.io_completed))
    while chain and not replace(address(queue.io_completed), chain, 0):
        chain = acquire(address(queue.io_completed))
    while chain:
        transfer = chain
        chain = transfer.io_next  # Once its task has ended, the host may free a transfer.
        queue.io_complete(queue.io_ring, transfer.io_slot, (transfer.io_failure != 0) * FAILED, 0)


def post_completion(queue: Word, transfer: Word) -> None:
    completed = address(queue.io_completed)
    transfer.io_next = acquire(completed)
    while not replace(completed, transfer.io_next, transfer):
        transfer.io_next = acquire(completed)
    queue.io_stir(queue.io_ring)


def start_io_thread(queue: Word) -> Word:
    """Gives an `errno`."""
    handle = queue + THREADS + queue.io_threads * WORD
    refusal = start_thread(handle, 0, serve_transfers, queue)
    if not refusal:
        queue.io_threads += 1
    return refusal


def serve_transfers(queue: Word) -> None:
    c.pthread_mutex_lock(queue + MUTEX)
    while queue.io_first or not queue.io_closing:
        transfer = queue.io_first
        if transfer:
            queue.io_first = transfer.io_next
            c.pthread_mutex_unlock(queue + MUTEX)
            transfer.io_failure = perform(queue, transfer)
            post_completion(queue, transfer)
            c.pthread_mutex_lock(queue + MUTEX)
            queue.io_unfinished -= 1
        else:
            c.pthread_cond_wait(queue + CONDITION, queue + MUTEX)
    c.pthread_mutex_unlock(queue + MUTEX)


def perform(queue: Word, transfer: Word) -> Word:
    if acquire(address(queue.io_abandoned)):
        return c.ECANCELED
    # `open` is variadic, and Apple's AArch64 looks for the mode where a ninth argument goes.
    file = c_int(c.open(transfer.io_path, transfer.io_flags, FILE_MODE, 0, 0, 0, 0, 0, FILE_MODE))
    if file < 0:
        return errno()
    failure = move_bytes(queue, transfer, file)
    # A network file system may report a failed write only now.
    if c_int(c.close(file)) and transfer.io_writes and not failure:
        return errno()
    return failure


def move_bytes(queue: Word, transfer: Word, file: Word) -> Word:
    bounce = 0
    if transfer.io_axes:
        bounce = c.malloc(BOUNCE_BYTES)
        if not bounce:
            return c.ENOMEM
    failure = 0
    while transfer.io_moved < transfer.io_bytes and not failure:
        if acquire(address(queue.io_abandoned)):
            failure = c.ECANCELED
        else:
            failure = move_piece(transfer, file, bounce)
    c.free(bounce)
    return failure


def move_piece(transfer: Word, file: Word, bounce: Word) -> Word:
    moved = transfer.io_moved
    memory = transfer.io_data + moved
    size = min(transfer.io_bytes - moved, PIECE_BYTES)
    if bounce:
        memory = bounce
        size = min(size, BOUNCE_BYTES)
    if transfer.io_writes:
        if bounce:
            copy_runs(transfer, bounce, size)
        size = c.pwrite(file, memory, size, transfer.io_offset + moved)
    else:
        size = c.pread(file, memory, size, transfer.io_offset + moved)
        if bounce:
            copy_runs(transfer, bounce, size)
    if size < 0:
        return errno()
    if size == 0:
        return END_OF_FILE
    if transfer.io_copy:
        c.memcpy(transfer.io_copy + moved, memory, size)
    transfer.io_moved = moved + size
    return 0


def copy_runs(transfer: Word, bounce: Word, size: Word) -> None:
    """Gather or scatter the array's next `size` bytes."""
    run = transfer.io_run
    row = transfer + size_of(Transfer)
    number = transfer.io_moved // run
    skipped = transfer.io_moved % run
    left_in_row = 0
    place = 0
    while size > 0:
        if not left_in_row:
            place = run_address(transfer, number)
            left_in_row = row.axis_length - number % row.axis_length
        part = min(run - skipped, size)
        if transfer.io_writes:
            c.memcpy(bounce, place + skipped, part)
        else:
            c.memcpy(place + skipped, bounce, part)
        bounce += part
        size -= part
        skipped = 0
        number += 1
        left_in_row -= 1
        place += row.axis_stride


def run_address(transfer: Word, number: Word) -> Word:
    place = transfer.io_data
    for axis in each(Axis, address(transfer.io_axes)):
        place += number % axis.axis_length * axis.axis_stride
        number //= axis.axis_length
    return place


def errno() -> Word:
    value = stack(WORD)
    value[0] = 0
    c.memcpy(value, c.errno_location(), 4)
    return value[0]
