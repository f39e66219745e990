"""Gives kernels their `parallel_for`: the worker pool's, or a serial one that needs no loading."""

from __future__ import annotations

import ctypes
import threading
from ctypes import CFUNCTYPE, c_int64

import numpy as np

from tunewright.backends.cpu.native.loader import (
    MissingSymbolError,
    Routine,
    function_address,
    keep_forever,
    load_routines,
    once,
)
from tunewright.backends.cpu.native.routines.plan import INTERRUPTED
from tunewright.backends.cpu.native.team import TEAM_KEY
from tunewright.support import system
from tunewright.support.forks import after_fork

NO_MEMORY = -1
_RAISED = -2
_LINE = 64
_Body = CFUNCTYPE(c_int64, *[c_int64] * 4)
_interruption = threading.local()
_pool_wanted = False


def parallel_for_address(threads: int) -> int:
    """The pool is loaded by the first launch with threads, or the one after the first that
    needed scratch."""
    global _pool_wanted
    if threads > 1:
        _pool_wanted = True
    return pool_address() if _pool_wanted else _SERIAL_ADDRESS


def launch_failure(status: int) -> BaseException:
    """The exception for a negative status."""
    if status == NO_MEMORY:
        return MemoryError("unable to allocate a kernel's scratch memory")
    if status == INTERRUPTED:
        return KeyboardInterrupt()
    error: BaseException = vars(_interruption).pop("error")
    return error


def pool_address() -> int:
    """Without POSIX threads, launches stay serial."""
    return pool_routines().get("parallel_for", _SERIAL_ADDRESS)


def pool_exports() -> list[Routine]:
    from tunewright.backends.cpu.native.routines import workers

    return [workers.parallel_for, workers.set_errand, workers.seat_at, workers.forget_workers]


@once
def pool_routines() -> dict[str, int]:
    key = c_int64()
    libc = ctypes.pythonapi
    if TEAM_KEY is None or system.MONOTONIC_CLOCK is None:
        return {}
    if libc.pthread_key_create(ctypes.byref(key), libc.free):
        return {}
    import signal

    from tunewright.backends.cpu.native.routines import workers

    supplied = {
        "scratch_key": key.value,
        "team_key": TEAM_KEY,
        "SIG_SETMASK": signal.SIG_SETMASK,
        "CLOCK_MONOTONIC": system.MONOTONIC_CLOCK,
    }
    try:
        addresses = load_routines(pool_exports(), supplied, quick=True)
    except MissingSymbolError:
        return {}
    after_fork(CFUNCTYPE(None)(addresses[workers.forget_workers]))
    return {routine.__name__: address for routine, address in addresses.items()}


def _serial_for(body: int, environment: int, groups: int, threads: int, size: int) -> int:
    global _pool_wanted
    try:
        _pool_wanted = True
        if groups <= 0:
            return 0
        memory = np.empty(size + 2 * _LINE, np.uint8)
        scratch = memory[-memory.ctypes.data % _LINE :]
        scratch[:_LINE] = 0
        return int(_Body(body)(environment, 0, groups, scratch.ctypes.data))
    except MemoryError:
        return NO_MEMORY
    except BaseException as error:  # An exception cannot pass through the kernel's frames.
        _interruption.error = error
        return _RAISED


_SERIAL_ADDRESS = function_address(keep_forever(CFUNCTYPE(c_int64, *[c_int64] * 5)(_serial_for)))
