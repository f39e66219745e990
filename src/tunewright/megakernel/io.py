"""Describes transfers between files and arrays to the native I/O threads, and reads the outcome."""

from __future__ import annotations

import ctypes
import errno
import operator
import os
import signal
import threading
from array import array as word_array
from ctypes import CFUNCTYPE, c_int64
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import address_of
from tunewright.backends.cpu.native.loader import Routine, load_routines, once
from tunewright.backends.cpu.native.routines import transfers
from tunewright.backends.cpu.native.subset import FIELDS, WORD
from tunewright.megakernel.protocol import PENDING, Opcode
from tunewright.runtime.execute import is_writable
from tunewright.support import system

if TYPE_CHECKING:
    from tunewright.megakernel.cpu.ring import CpuRing
    from tunewright.megakernel.ring import Options
    from tunewright.megakernel.ticket import Ticket

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_LARGEST_OFFSET = 2**63 - 1
# Opening a pipe must not wait for its other end, which might never come.
_FLAGS = os.O_CLOEXEC | os.O_NOCTTY | os.O_NONBLOCK


class Transfer:
    """A file range, and the array whose elements lie there in C order."""

    def __init__(self, path: Path, array: NDArray[Any], offset: int, *, writes: bool) -> None:
        self.path, self.array, self.writes = os.fspath(path), array, writes
        self.offset = operator.index(offset)
        self._check()
        # The file is opened later, when the working folder may be another.
        name = os.fsencode(self.path)
        if name and not os.path.isabs(name):
            name = os.path.join(os.getcwdb(), name)
        if b"\0" in name:
            raise ValueError(f"the path {self.path!r} holds a null character")
        self._name = ctypes.create_string_buffer(name)
        run, axes = _runs(array)
        head = transfers.Transfer(*[0] * len(transfers.Transfer._fields))._replace(
            io_path=ctypes.addressof(self._name),
            io_flags=_FLAGS | (os.O_WRONLY | os.O_CREAT if writes else os.O_RDONLY),
            io_writes=writes,
            io_offset=self.offset,
            io_data=address_of(array),
            io_bytes=array.nbytes,
            io_run=run,
            io_axes=len(axes),
        )
        self._record = word_array("q", [*head, *(word for axis in axes for word in axis)])
        self.address = self._record.buffer_info()[0]

    @property
    def name(self) -> str:
        return "write" if self.writes else "read"

    @property
    def moved(self) -> int:
        """In bytes."""
        return self._record[FIELDS["io_moved"]]

    def keep_copy(self) -> NDArray[np.uint8]:
        """An array that will also get the bytes that move."""
        self._copy = np.zeros(self.array.nbytes, np.uint8)
        self._record[FIELDS["io_copy"]] = address_of(self._copy)
        return self._copy

    def decode(self, code: int, result: int) -> NDArray[Any] | None:
        """Its ticket's result."""
        self.raise_failure()
        return None if self.writes else self.array

    def raise_failure(self) -> None:
        failure = self._record[FIELDS["io_failure"]]
        if not failure:
            return
        progress = f"{self.moved:,} of {self.array.nbytes:,} bytes at offset {self.offset:,}"
        if failure == transfers.END_OF_FILE:
            raise EOFError(f"{self.path!r} ended after {progress}")
        cause = f"{os.strerror(failure)} ({self.name} stopped after {progress})"
        raise OSError(failure, cause, self.path)

    def _check(self) -> None:
        array, name = self.array, self.name
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{name} takes a NumPy array, not {type(array).__name__}")
        if array.dtype.hasobject:
            raise TypeError(f"{name} moves plain bytes, but the dtype {array.dtype} holds pointers")
        if not self.writes and not is_writable(array):
            raise ValueError(f"cannot read {self.path!r} into a read-only array")
        if not 0 <= self.offset <= _LARGEST_OFFSET - array.nbytes:
            raise ValueError(f"no file has {array.nbytes:,} bytes at offset {self.offset:,}")


def _runs(array: NDArray[Any]) -> tuple[int, list[transfers.Axis]]:
    """The size of the array's contiguous runs, and the axes that they lie on, innermost first."""
    run, axes = array.itemsize, list[transfers.Axis]()
    for length, stride in zip(reversed(array.shape), reversed(array.strides), strict=True):
        if not axes and stride == run:
            run *= length
        elif length != 1:
            axes.append(transfers.Axis(length, stride))
    return run, axes


class Transfers:
    """The I/O threads of one ring. They start when needed, and end when it closes."""

    describe = Transfer

    def __init__(self, ring: CpuRing) -> None:
        self._ring, self._routines = ring, _routines()
        self._queue = np.zeros(transfers.QUEUE_BYTES // WORD, np.int64)
        self._queue[FIELDS["io_ring"]] = ring.address
        self._queue[FIELDS["io_stir"]] = ring.native["stir"]
        self._queue[FIELDS["io_complete"]] = ring.native["complete"]
        self._address, self._process = address_of(self._queue), os.getpid()
        self._closing = threading.Lock()
        self._call(transfers.open_queue)
        ring.set_poll(self._routines[transfers.poll_completions], self._address)
        ring.before_close.append(self._abandon)
        ring.after_close.append(self._close)

    def submit(self, transfer: Transfer, options: Options) -> Ticket:
        opcode = Opcode.WRITE if transfer.writes else Opcode.READ
        words = [self._routines[transfers.start_transfer], self._address, transfer.address]
        return self._ring.submit_native(opcode, words, transfer, transfer.decode, options)

    def _abandon(self) -> None:
        """Makes the transfers that are queued or under way fail soon."""
        self._queue[FIELDS["io_abandoned"]] = True

    def _close(self) -> None:
        # The child of a fork has none of the threads, and one of them may have held a lock.
        if os.getpid() == self._process:
            with self._closing:
                self._call(transfers.close_queue)

    def _call(self, routine: Routine) -> None:
        CFUNCTYPE(c_int64, c_int64)(self._routines[routine])(self._address)


@once
def _routines() -> dict[Routine, int]:
    supplied = {
        "errno_location": system.errno_function(),
        "ECANCELED": errno.ECANCELED,
        "ENOMEM": errno.ENOMEM,
        "SIG_SETMASK": signal.SIG_SETMASK,
        "PENDING": PENDING,
    }
    exports: list[Routine] = [
        transfers.open_queue,
        transfers.close_queue,
        transfers.start_transfer,
        transfers.poll_completions,
    ]
    return load_routines(exports, supplied, quick=True)
