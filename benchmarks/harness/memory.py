"""How far a call raises this process's resident memory. Only Linux lets the peak be reset."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable
from pathlib import Path


def peak_growth(call: Callable[[], object]) -> int | None:
    """Bytes at the peak of `call()` above those before it, or None where that cannot be known."""
    gc.collect()
    try:
        # Freed memory that the allocator still holds would hide what the call needs.
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    before = _status("VmRSS")
    result = call()
    peak = _status("VmHWM")
    del result
    return max(0, peak - before)


def _status(field: str) -> int:
    lines = (line.split() for line in Path("/proc/self/status").read_text().splitlines())
    return next(int(words[1]) * 1024 for words in lines if words[0] == f"{field}:")
