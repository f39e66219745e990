"""A compiled kernel in this process, launched through ctypes.

A kernel is `i64 entry(ptr words)`. The 8-byte words are the address of `parallel_for`, the thread
limit, the address of a zeroed fault record, and then for each parameter an array's address, shape
and byte strides, or a scalar's bits. It returns 0, a positive status after filling in the fault
record, or the negative status that `parallel_for` gave it. The record's last word may be the
address of a flag, and the kernel returns `INTERRUPTED` soon after that is set.

Artifacts hold such code. So a change to this, or to `parallel_for`'s arguments, needs a new `ABI`,
and the old one must stay callable.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, c_int64, c_void_p
from typing import Any

import numpy as np

from tunewright.backends.cpu.native.interrupts import flag_for_launch, was_heard
from tunewright.backends.cpu.native.linker import Code, link_with_llvm
from tunewright.backends.cpu.native.pool import launch_failure, parallel_for_address
from tunewright.backends.cpu.native.routines.plan import FLAG_WORD, INTERRUPTED
from tunewright.support.errors import InternalError

ABI = 1
FAULT_WORDS = 16
OPEN_ENDED_SYMBOL = "open_ended"
"""A kernel has it if no estimate says how long it runs."""
_Entry = CFUNCTYPE(c_int64, c_void_p)


class NativeKernel:
    def __init__(
        self,
        payload: bytes,
        entry: str,
        describe_fault: Callable[[Sequence[int]], Exception],
        link: Callable[[bytes], Code] = link_with_llvm,
    ) -> None:
        self._code = link(payload)
        self.native_entry = self._code.address(entry)
        if not self.native_entry:
            raise InternalError(f"the compiled kernel has no entry point {entry!r}")
        self.is_open_ended = bool(self._code.address(OPEN_ENDED_SYMBOL))
        self._describe_fault = describe_fault

    def launch(self, arguments: Sequence[Any], threads: int) -> None:
        status, record = call_entry(self.native_entry, arguments, threads)
        if status:
            raise self.failure(status, record)

    def failure(self, status: int, record: Sequence[int]) -> BaseException:
        return self._describe_fault(record) if status > 0 else launch_failure(status)


def call_entry(entry: int, arguments: Sequence[Any], threads: int) -> tuple[int, Sequence[int]]:
    """Gives the status and the fault record."""
    fault = array("q", bytes(8 * FAULT_WORDS))
    words = [parallel_for_address(threads), threads, fault.buffer_info()[0]]
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            words += (argument.ctypes.data, *argument.shape, *argument.strides)
        else:
            words.append(scalar_bits(argument))
    packed = array("q", words)
    flag = fault[FLAG_WORD] = flag_for_launch()
    status = _Entry(entry)(packed.buffer_info()[0])
    if fault[FLAG_WORD] == flag:  # Older code may have reported a number there.
        fault[FLAG_WORD] = 0
    # Python has raised by now, unless that was in a callback, which loses the exception.
    return INTERRUPTED if flag and was_heard() else status, fault.tolist()


def scalar_bits(scalar: np.generic) -> int:
    """The word whose low bytes are the scalar's, and whose other bytes are zero."""
    return int.from_bytes(scalar.tobytes(), "little", signed=scalar.itemsize == 8)
