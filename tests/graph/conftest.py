"""Runs compiled functions so that a stray access or a forgotten element cannot go unseen."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest

from tunewright.runtime import execute
from tunewright.runtime.measuring.launch_tuning import LaunchChoices

PAGE = mmap.PAGESIZE
mprotect = ctypes.CDLL(None).mprotect
mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced_bytes(size, at_end):
    """Memory with an unreadable page directly after it, or directly before it."""
    room = -(-size // PAGE) * PAGE
    whole = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
    whole[:] = 0xA5
    for start in (0, PAGE + room):
        assert mprotect(whole.ctypes.data + start, PAGE, 0) == 0
    start = PAGE + (room - size if at_end else 0)
    return whole[start : start + size]


@pytest.fixture
def fenced(monkeypatch):
    """Gives copies, equal in strides, beside guard pages. First calls' outputs get them too."""
    sides = itertools.cycle([True, True, False])

    def empty(dtype, shape, strides, at_end):
        if 0 in shape:
            return np.empty(shape, dtype)
        spans = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
        memory = fenced_bytes(sum(map(abs, spans)) + dtype.itemsize, at_end)
        return np.ndarray(shape, dtype, memory, -sum(min(span, 0) for span in spans), strides)

    def copy(array, at_end=True):
        result = empty(array.dtype, array.shape, array.strides, at_end)
        result[...] = array
        result.flags.writeable = array.flags.writeable
        return result

    for name in ("allocate", "_allocate_in_numpy"):
        monkeypatch.setattr(execute, name, lambda allocation: empty(*allocation, next(sides)))
    return copy


@pytest.fixture
def choose(monkeypatch):
    """Sets the rule that picks from each kernel's candidates, for functions not yet called."""

    def set_rule(pick):
        monkeypatch.setattr(LaunchChoices, "chosen", lambda self, record: pick(self.candidates))

    return set_rule
