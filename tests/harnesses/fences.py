"""Memory beside pages that cannot be touched, so that a stray access ends the process.

An array can lie flush against only one of its two pages, so a whole check runs on both `SIDES`.
"""

import ctypes
import itertools
import mmap
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

from tunewright.backends.arrays import byte_span
from tunewright.backends.cpu.native import kernel, pool
from tunewright.runtime import execute

SIDES = (True, False)
"""The values of `at_end`."""
LAYOUTS = {
    "given": lambda x: x.strides,
    "reversed": lambda x: tuple(-stride for stride in x.strides),
    "strided": lambda x: tuple(2 * stride for stride in x.strides),
    "transposed": lambda x: np.empty(x.shape, x.dtype, order="F").strides,
}

_PAGE, _LINE = mmap.PAGESIZE, 64
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_Body = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 4)
_ParallelFor = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)


def fenced_bytes(size, at_end):
    """They hold a pattern, so that an element that was never written shows."""
    room = -(-size // _PAGE) * _PAGE
    whole = np.frombuffer(mmap.mmap(-1, room + 2 * _PAGE), np.uint8)
    whole[:] = 0xA5
    for start in (0, _PAGE + room):
        assert _mprotect(whole.ctypes.data + start, _PAGE, 0) == 0
    start = _PAGE + (room - size if at_end else 0)
    return whole[start : start + size]


def fenced_empty(dtype, shape, strides, at_end):
    if 0 in shape:
        return fenced_bytes(0, at_end).view(dtype).reshape(shape)
    low, high = byte_span(shape, strides, dtype.itemsize)
    return np.ndarray(shape, dtype, fenced_bytes(high - low, at_end), -low, strides)


def fenced(array, at_end=True, layout="given"):
    copy = fenced_empty(array.dtype, array.shape, LAYOUTS[layout](array), at_end)
    copy[...] = array
    copy.flags.writeable = array.flags.writeable
    return copy


@contextmanager
def fenced_outputs(side=None):
    """Fences the outputs, intermediates and threads' scratch of calls that run in Python.

    Those are a function's first calls. `side` gives each block's `at_end`, which else varies.
    """
    side = side or itertools.cycle([True, True, False]).__next__

    def allocate(allocation):
        return fenced_empty(*allocation, side())

    @_ParallelFor
    def parallel_for(body, environment, groups, threads, size):
        blocks = {}

        # Scratch lasts from one run of groups to the next, so each of the pool's has one stand-in.
        @_Body
        def with_fenced_scratch(environment, begin, end, scratch):
            if scratch not in blocks:
                blocks[scratch] = fenced_bytes(size, side())
                blocks[scratch][:_LINE] = 0
            return _Body(body)(environment, begin, end, blocks[scratch].ctypes.data)

        chosen = _address(with_fenced_scratch) if size else body
        return _ParallelFor(pool.pool_address())(chosen, environment, groups, threads, size)

    with ExitStack() as stack:
        for module, name, stand_in in [
            (execute, "allocate", allocate),
            (execute, "_allocate_in_numpy", allocate),
            (kernel, "parallel_for_address", lambda threads: _address(parallel_for)),
        ]:
            stack.enter_context(patch.object(module, name, stand_in))
        yield


def _address(function):
    return ctypes.cast(function, ctypes.c_void_p).value
