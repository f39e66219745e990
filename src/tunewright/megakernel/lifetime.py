"""Ends rings: when asked, when their megakernel is dropped, after a fork and at exit."""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from contextlib import suppress

from tunewright.megakernel.ring import Ring

_GRACE_SECONDS = 1.0
"""For a task that is running when the user wants out. Machine code cannot be interrupted."""

_open: set[Ring] = set()
_all: weakref.WeakSet[Ring] = weakref.WeakSet()


def watch(owner: object, ring: Ring) -> None:
    _open.add(ring)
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
    _end(ring, None if isinstance(error, Exception) else _GRACE_SECONDS)


def _end(ring: Ring, patience: float | None) -> None:
    ring.close(patience)
    _open.discard(ring)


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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
