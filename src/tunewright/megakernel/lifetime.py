"""Ends rings: when asked, when their megakernel is dropped, after a fork and at exit."""

from __future__ import annotations

import atexit
import threading
import warnings
import weakref
from collections.abc import Sequence
from contextlib import suppress

from tunewright.megakernel.ring import Ring
from tunewright.support.forks import after_fork

_GRACE_SECONDS = 1.0
"""For a task that is running when the user wants out. Machine code cannot be interrupted."""

_open: dict[Ring, Sequence[str]] = {}
"""Each with the names of its opcodes."""
_all: weakref.WeakSet[Ring] = weakref.WeakSet()


def watch(owner: object, ring: Ring, names: Sequence[str]) -> None:
    _open[ring] = names
    _all.add(ring)
    weakref.finalize(owner, _dropped, ring).atexit = False


def close(ring: Ring) -> None:
    try:
        if ring in _open:
            ring.drain(False)
    except BaseException as error:
        abandon(ring, error)
        raise
    _end(ring, None)


def abandon(ring: Ring, error: BaseException) -> None:
    ring.close(None if isinstance(error, Exception) else _GRACE_SECONDS)
    _open.pop(ring, None)


def _end(ring: Ring, patience: float | None) -> None:
    fault = ring.unasked_fault() if ring in _open else None  # Closing makes transfers fail.
    ring.close(patience)
    if (names := _open.pop(ring, None)) and fault:
        warnings.warn(
            f"a task of {names[fault.opcode]} failed, and no ticket was asked for its result: "
            f"{type(fault.error).__name__}: {fault.error}",
            RuntimeWarning,
            stacklevel=4,
        )


def _dropped(ring: Ring) -> None:
    """Its tickets may still be wanted. The collector may run on any thread, and must not wait."""
    if ring in _open:
        with suppress(RuntimeError):  # The interpreter is exiting.
            threading.Thread(target=close, args=(ring,), daemon=True).start()


@atexit.register
def _at_exit() -> None:
    for ring in list(_open):
        _end(ring, _GRACE_SECONDS)


def _after_fork() -> None:
    _open.clear()
    for ring in list(_all):
        ring.forget()


after_fork(_after_fork)
