"""Shows Tunewright, and nothing else in the process, only what another system offers.

It must be in force before Tunewright is imported. The code that runs is still made for Linux.
"""

import builtins
import ctypes
import re
import sys
from pathlib import Path

_LINUX_ONLY = {
    "os": r"sched_(?!yield).*|posix_f.*|memfd_.*|eventfd.*|pidfd_.*|pipe2|O_(DIRECT|PATH|TMPFILE)",
    "mmap": r"MADV_(NO)?HUGEPAGE|MAP_POPULATE",
    "time": r"CLOCK_BOOTTIME|CLOCK_TAI|pthread_getcpuclockid",
    "signal": r"pidfd_.*|sigtimedwait|sigwaitinfo",
}
_POSIX_ONLY = {
    "os": r"sched_yield|sysconf.*|fork.*|register_at_fork|killpg|setpgid|setsid|gete?[ug]id|uname"
    r"|getloadavg|fchmod|l?chown|pread|pwrite|W[A-Z]*HANG|RTLD_.*"
    r"|O_(CLOEXEC|NOCTTY|NONBLOCK|NOFOLLOW|DIRECTORY)",
    "mmap": r"(MAP|MADV|PROT)_.*",
    "time": r"CLOCK_.*|clock_.*",
    "signal": r"pthread_.*|alarm|setitimer|ITIMER_.*|SIG_(SETMASK|(UN)?BLOCK)"
    r"|SIG(KILL|ALRM|HUP|PIPE|URG|WINCH|USR.)",
}
MISSING = {
    "darwin": _LINUX_ONLY,
    "win32": {name: f"{_LINUX_ONLY[name]}|{_POSIX_ONLY[name]}" for name in _LINUX_ONLY},
}
MISSING_MODULES = {"darwin": (), "win32": ("fcntl", "resource", "pwd", "grp", "termios")}
_MISSING_SYMBOLS = {"darwin": r"sched_(?!yield).*|prctl|syscall|gettid", "win32": r"(?!_?Py).*"}


class _Lacking:
    """A module or a library, less the names that match."""

    def __init__(self, real, missing="", **replaced):
        vars(self).update(replaced, _real=real, _missing=re.compile(missing))

    def __getattr__(self, name):
        if self._missing.fullmatch(name):
            raise AttributeError(f"this system has no {name}")
        return getattr(self._real, name)


class _Library(ctypes.PyDLL):
    def __init__(self, missing):
        super().__init__(None)
        self._missing = missing

    def __getitem__(self, name):
        if re.fullmatch(self._missing, name):
            raise AttributeError(f"this system has no {name}")
        return super().__getitem__(name)


def pretend(system):
    assert "tunewright" not in sys.modules
    real_import = builtins.__import__
    views = {name: _Lacking(real_import(name), names) for name, names in MISSING[system].items()}
    views["sys"] = _Lacking(sys, platform=system)
    views["ctypes"] = _Lacking(ctypes, pythonapi=_Library(_MISSING_SYMBOLS[system]))

    def restricted(name, globals=None, *rest, **keywords):
        if (globals or {}).get("__name__", "").startswith("tunewright"):
            if name in MISSING_MODULES[system]:
                raise ModuleNotFoundError(f"this system has no {name}", name=name)
            if name in views:
                return views[name]
        return real_import(name, globals, *rest, **keywords)

    builtins.__import__ = restricted
    from tunewright.support import system as questions

    questions._ROOT = Path(__file__)  # No /proc and no /sys lie below a file.
