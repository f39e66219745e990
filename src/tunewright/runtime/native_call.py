"""Loads the native call, and makes built-in functions of it."""

from __future__ import annotations

import ctypes
import signal
import sys
from collections.abc import Callable
from ctypes import PYFUNCTYPE, c_char_p, c_int64, c_void_p, py_object
from typing import TYPE_CHECKING, Any

from tunewright.backends.cpu.native.buffers import buffers
from tunewright.backends.cpu.native.interrupts import LISTENER_ADDRESS, install_handler
from tunewright.backends.cpu.native.layouts import layouts_hold
from tunewright.backends.cpu.native.loader import (
    MissingSymbolError,
    keep_forever,
    load_routines,
    once,
)
from tunewright.backends.cpu.native.numpy_api import numpy_api
from tunewright.backends.cpu.native.pool import parallel_for_address
from tunewright.backends.cpu.native.routines.call import dispatch
from tunewright.runtime.encode import Memory, encode, scalar_types
from tunewright.runtime.execute import MISS, WRITABLE, WRITE_FLAGS
from tunewright.runtime.profiling import switch
from tunewright.runtime.signature import same_value
from tunewright.runtime.untraced import untraced
from tunewright.support.counters import add_source
from tunewright.support.errors import DeviceError
from tunewright.support.system import MONOTONIC_CLOCK

if TYPE_CHECKING:
    from tunewright.runtime.dispatch import Entry

_METH_KEYWORDS, _METH_FASTCALL = 0x2, 0x80


def native_call(state: list[Any]) -> Callable[..., Any] | None:
    """The call for a dispatcher's state, or None where it must stay in Python."""
    definition = _definition()
    return None if definition is None else built_in(definition, state)


def built_in(definition: int, state: object) -> Callable[..., Any]:
    new_function = PYFUNCTYPE(py_object, c_void_p, py_object, c_void_p)
    function: Callable[..., Any] = new_function(("PyCFunction_NewEx", ctypes.pythonapi))(
        definition, state, None
    )
    return function


def warm_up() -> None:
    """Loads the worker pool and the buffer pool."""
    parallel_for_address(threads=2)
    buffers()


def method_definition(name: str, code: int, flags: int = _METH_FASTCALL) -> int:
    """The address of a PyMethodDef."""
    text = ctypes.cast(c_char_p(keep_forever(name.encode())), c_void_p).value or 0
    return keep_forever(Memory()).words([text, code, flags, 0])


@once
def supplied_words() -> dict[str, int] | None:
    """What the routines that guard and launch a plan need. They rely on `layouts_hold`."""
    memory = keep_forever(Memory())
    launches = keep_forever(c_int64())
    try:
        pool = buffers()
    except (MissingSymbolError, DeviceError):
        return None
    if pool is None:
        return None
    add_source("launches", lambda: launches.value)
    supplied = {
        "handler": memory.reference(pool.handler),
        "MISS": memory.reference(MISS),
        "none": memory.reference(None),
        "miss_name": memory.reference(sys.intern("_miss")),
        "prepare": memory.reference(_prepare),
        "same_value": memory.reference(same_value),
        "scalar_types": memory.table(scalar_types()),
        "launch_count": ctypes.addressof(launches),
        "listener": LISTENER_ADDRESS,
        "install_handler": memory.reference(install_handler),
        "SIGINT": signal.SIGINT,
        "CLOCK_MONOTONIC": MONOTONIC_CLOCK or 0,
        "tuple_items": tuple.__basicsize__,
        "writable": WRITABLE,
        "write_flags": WRITE_FLAGS,
    }
    return supplied | pool.addresses | numpy_api()


@once
def _definition() -> int | None:
    if not layouts_hold() or (supplied := supplied_words()) is None:
        return None
    try:
        code = load_routines([dispatch], supplied)[dispatch]
    except (MissingSymbolError, DeviceError):
        return None
    return method_definition("dispatch", code, _METH_FASTCALL | _METH_KEYWORDS)


@untraced
def _prepare(entry: Entry) -> None:
    switch.follow(entry.head)
    in_force = switch.log
    if (log := in_force if entry.is_profiled else None) not in entry.plans:
        # Two threads may both get here, and then use the plan of the first.
        memory = Memory()
        entry.plans.setdefault(log, (encode(entry.program, memory, log), memory))
    entry.head[1] = entry.plans[log][0]
    if switch.log is not in_force:  # Another thread has opened or closed a profile meanwhile.
        entry.head[1] = 0
