"""Lets Ctrl-C stop a kernel.

Python acts on a signal only between bytecodes. So a handler of ours stands in front of Python's,
and sets a flag that the main thread's launches are given. It does so only while Ctrl-C would raise
KeyboardInterrupt. Any `signal.signal` displaces it, and a notebook calls that before each cell, so
launches look whether it is still there.
"""

from __future__ import annotations

import ctypes
import signal
import threading
from contextlib import suppress
from ctypes import PYFUNCTYPE, c_int, c_int64

from tunewright.backends.cpu.native.loader import keep_forever, load_routines, once
from tunewright.backends.cpu.native.routines.signals import Listener, on_interrupt
from tunewright.support.forks import after_fork


class _Listener(ctypes.Structure):
    _fields_ = tuple((name, c_int64) for name in Listener._fields)


_listener = keep_forever(_Listener(main_thread=threading.main_thread().ident))
LISTENER_ADDRESS = ctypes.addressof(_listener)
_handler_of = PYFUNCTYPE(c_int64, c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = PYFUNCTYPE(c_int64, c_int, c_int64)(("PyOS_setsig", ctypes.pythonapi))


@once
def load_handler() -> None:
    """It needs the compiler, or an artifact's copy. Without it, launches run to their end."""
    supplied = {"listener": LISTENER_ADDRESS}
    _listener.own_handler = load_routines([on_interrupt], supplied, quick=True)[on_interrupt]


def flag_for_launch() -> int:
    """The address of the lowered flag, or 0 in a thread that Ctrl-C does not stop."""
    if threading.get_ident() != _listener.main_thread:
        return 0
    _listener.heard = False
    if _handler_of(signal.SIGINT) != _listener.own_handler:
        install_handler()
    return LISTENER_ADDRESS


def was_heard() -> bool:
    return bool(_listener.heard)


def install_handler() -> None:
    """A handler that the program or another library has set is left alone."""
    if _listener.own_handler and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        _listener.python_handler = _listener.python_handler or _python_handler()
        if _listener.python_handler and _handler_of(signal.SIGINT) == _listener.python_handler:
            _set_handler(signal.SIGINT, _listener.own_handler)


def _python_handler() -> int:
    """Python has one C function for all signals, and shows it on one that nobody listens to."""
    for name in ("SIGURG", "SIGWINCH"):
        if (number := getattr(signal, name, None)) and not _handler_of(number):
            with suppress(ValueError):  # Only the main interpreter may set handlers.
                try:
                    signal.signal(number, lambda *_: None)
                    return int(_handler_of(number))
                finally:
                    signal.signal(number, signal.SIG_DFL)
    return 0


def _adopt_thread() -> None:
    _listener.main_thread = threading.get_ident()


after_fork(_adopt_thread)
