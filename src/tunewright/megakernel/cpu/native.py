"""Loads the ring's routines, and lays out the memory that they work on."""

from __future__ import annotations

import threading
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_int64
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import address_of
from tunewright.backends.cpu.native.kernel import FAULT_WORDS
from tunewright.backends.cpu.native.layouts import layouts_hold
from tunewright.backends.cpu.native.loader import (
    MissingSymbolError,
    Routine,
    load_routines,
    once,
)
from tunewright.backends.cpu.native.pool import pool_address, pool_routines
from tunewright.backends.cpu.native.subset import FIELDS, WORD
from tunewright.megakernel import protocol as p
from tunewright.megakernel.cpu.routines import hall, submitting, waiting
from tunewright.megakernel.cpu.routines.records import Book, Lodger, Station
from tunewright.megakernel.program import HEAP_TYPES, Mode
from tunewright.megakernel.templates import CPU_OPTIONS, template
from tunewright.runtime.compile_cache import load_kernel
from tunewright.runtime.devices import backend_for
from tunewright.runtime.native_call import built_in, method_definition, supplied_words
from tunewright.support import system
from tunewright.support.errors import DeviceError
from tunewright.support.forks import after_fork

NO_QUOTA = 2**62
_WORKGROUP_SIZE = 1024
_QUANTUM = 32
"""After so many tasks a worker looks at the other rings, and at its invitations."""
_PATIENCE = 8
_ALIGNMENT = 256
_METHODS = (
    submitting.submit_call,
    submitting.submit_calls,
    submitting.submit_words,
    submitting.submit_word_rows,
    waiting.wait_for_task,
    waiting.wait_for_status,
    waiting.wait_for_count,
    waiting.sweep,
    waiting.cancel,
    waiting.move_gate,
)

_hall_lock = threading.Lock()
_attached: set[RingMemory] = set()
"""Workers may visit these, whoever else has let go of them."""


@once
def routines() -> dict[str, int]:
    here, supplied, pool = Path(__file__).parent, supplied_words(), pool_routines()
    clock = system.MONOTONIC_CLOCK
    if supplied is None or clock is None or not pool or not layouts_hold():
        raise DeviceError("a megakernel on the CPU needs CPython, NumPy 2 and POSIX threads")
    exports: list[Routine] = [*_METHODS, waiting.complete]
    exports += [hall.stir, hall.attach, hall.detach, hall.forget_rings]
    sources = [here.parent / "protocol.py", *sorted((here / "routines").glob("*.py"))]
    seats = CFUNCTYPE(c_int64, c_int64)(pool["seat_at"])(0)
    which_core = system.current_core_function()
    supplied = {**supplied, **pool, "seat_table": seats, "which_core": which_core}
    supplied["CLOCK_MONOTONIC"] = clock
    try:
        found = load_routines(exports, supplied, sources=sources)
    except MissingSymbolError as missing:
        raise DeviceError(f"a megakernel on the CPU needs the C function {missing}") from None
    after_fork(CFUNCTYPE(None)(found[hall.forget_rings]))
    after_fork(_renew_lock)
    return {routine.__name__: address for routine, address in found.items()}


def _renew_lock() -> None:
    global _hall_lock
    _hall_lock = threading.Lock()


@once
def _definitions() -> dict[str, int]:
    return {m.__name__: method_definition(m.__name__, routines()[m.__name__]) for m in _METHODS}


def _words(*shape: int) -> NDArray[np.int64]:
    """Zeros that share no cache line with anything else."""
    count, spare = int(np.prod(shape)), _ALIGNMENT // WORD
    memory = np.zeros(count + 2 * spare, np.int64)
    return memory[-address_of(memory) % _ALIGNMENT // WORD :][:count].reshape(shape)


class RingMemory:
    """It has each built-in function as an attribute."""

    submit_call: Callable[..., int]
    submit_calls: Callable[..., int]
    submit_words: Callable[..., int]
    submit_word_rows: Callable[..., int]
    wait_for_task: Callable[[list[Any], int, int, int], bool]
    wait_for_status: Callable[[int, int, int, int], bool]
    wait_for_count: Callable[[int, int, int], bool]
    sweep: Callable[[], int]
    cancel: Callable[[int, int], int]
    move_gate: Callable[[int], int]

    def __init__(self, size: int, workers: int, io: bool, mode: Mode) -> None:
        kernel = template(_WORKGROUP_SIZE, size, io, mode).kernel
        self._program = load_kernel(kernel, backend_for("cpu"), CPU_OPTIONS)
        self.slots, self.control = _words(size, p.SLOT_WORDS), _words(p.CONTROL_WORDS)
        self.rows, self.lodgers = _words(workers, p.WORKER_WORDS), _words(size, len(Lodger._fields))
        self.held, self.quotas = _words(2, p.MOST_TENANTS)
        self.rows[:, p.CURSOR] = np.arange(workers) * size // workers
        self.quotas[:] = NO_QUOTA
        self._fault = _words(FAULT_WORDS)
        self._launch = np.array(self._launch_words(), np.int64)
        self.station, self.book = _words(len(Station._fields)), _words(len(Book._fields))
        self.station[:] = Station(
            ring_slots=address_of(self.slots),
            ring_control=address_of(self.control),
            ring_rows=address_of(self.rows),
            ring_size=size,
            ring_workers=workers,
            ring_entry=self._program.native_entry or 0,
            ring_words=address_of(self._launch),
            ring_word_count=len(self._launch),
            ring_gate=mode == "persistent",
        )
        tables = map(address_of, (self.station, self.lodgers, self.held, self.quotas))
        self.faults: list[list[Any]] = []
        self.book[:] = Book(*tables, p.rank_step(size), id(self.faults))  # type: ignore[call-arg]
        for name, definition in _definitions().items():
            setattr(self, name, built_in(definition, self.book))

    def _launch_words(self) -> list[int]:
        words = [pool_address(), 1, address_of(self._fault)]
        for array in (self.slots, self.control, self.rows):
            words += (address_of(array), *array.shape, *array.strides)
        for dtype in HEAP_TYPES:  # Each heap is all of memory.
            words += (0, NO_QUOTA, dtype.itemsize)
        return [*words, 0, 1, _QUANTUM, _PATIENCE]

    def column(self, field: str) -> NDArray[np.int64]:
        return self.lodgers[:, FIELDS[field]]

    def attach(self) -> int:
        """Gives the number of its workers."""
        _attached.add(self)
        if (workers := self._in_hall("attach")) > 0:
            return workers
        self.detach()
        if workers < 0:
            raise DeviceError(f"at most {hall.MOST_RINGS} megakernels can be open; close some")
        raise DeviceError("the system would not start a thread for the megakernel")

    def detach(self) -> None:
        """It may be called again."""
        self._in_hall("detach")
        _attached.discard(self)

    def _in_hall(self, name: str) -> int:
        with _hall_lock:
            return int(CFUNCTYPE(c_int64, c_int64)(routines()[name])(address_of(self.station)))
