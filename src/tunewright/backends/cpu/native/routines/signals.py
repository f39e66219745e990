"""Turns Ctrl-C into a flag that the main thread's kernels look at. See `native.interrupts`."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.cpu.native.subset import Word, address, c, c_int, layout, release


@layout
class Listener(NamedTuple):
    heard: int
    """The flag."""
    main_thread: int
    own_handler: int
    python_handler: int
    next_look: int
    """When the warm call next makes sure that our handler is in place, in nanoseconds."""


def on_interrupt(number: Word) -> None:
    """Python's handler comes first, so that its exception is due when the kernel returns."""
    c.listener.python_handler(c_int(number))
    release(address(c.listener.heard), True)
