"""CUDA graphs through the driver's own calls.

Captured kernels get raw addresses and draw no random numbers, so they need neither the memory pool
of PyTorch's graphs nor its generator, which a capture would take from every other thread.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_ulonglong, c_void_p
from typing import Any

_NON_BLOCKING_STREAM = 1
_THIS_THREAD_ONLY = 1
_SIGNATURES: dict[str, list[Any]] = {
    "cuGetErrorString": [c_int, POINTER(c_char_p)],
    "cuStreamCreate": [POINTER(c_void_p), c_uint],
    "cuStreamDestroy_v2": [c_void_p],
    "cuStreamBeginCapture_v2": [c_void_p, c_int],
    "cuStreamEndCapture": [c_void_p, POINTER(c_void_p)],
    "cuGraphInstantiateWithFlags": [POINTER(c_void_p), c_void_p, c_ulonglong],
    "cuGraphLaunch": [c_void_p, c_void_p],
    "cuGraphDestroy": [c_void_p],
    "cuGraphExecDestroy": [c_void_p],
}


@functools.cache
def _driver() -> ctypes.CDLL:
    library = ctypes.CDLL("libcuda.so.1")
    for name, parameters in _SIGNATURES.items():
        getattr(library, name).argtypes = parameters
    return library


def _check(status: int) -> None:
    if status:
        text = c_char_p()
        _driver().cuGetErrorString(status, byref(text))
        raise RuntimeError(text.value.decode() if text.value else f"CUDA error {status}")


class Graph:
    def __init__(self, enqueue: Callable[[int], None]) -> None:
        """Records, without running it, what `enqueue` hands to the stream that it is given."""
        self._executable, self._process = c_void_p(), os.getpid()
        self._cuda = cuda = _driver()
        stream, graph = c_void_p(), c_void_p()
        _check(cuda.cuStreamCreate(byref(stream), _NON_BLOCKING_STREAM))
        try:
            _check(cuda.cuStreamBeginCapture_v2(stream, _THIS_THREAD_ONLY))
            try:
                enqueue(stream.value or 0)
            finally:
                status = cuda.cuStreamEndCapture(stream, byref(graph))
            _check(status)
            _check(cuda.cuGraphInstantiateWithFlags(byref(self._executable), graph, 0))
        finally:
            if graph:
                cuda.cuGraphDestroy(graph)
            cuda.cuStreamDestroy_v2(stream)

    def launch(self, stream: int) -> None:
        _check(self._cuda.cuGraphLaunch(self._executable, stream))

    def __del__(self, process: Callable[[], int] = os.getpid) -> None:
        # The driver lets a launch that is under way finish first.
        if self._executable and self._process == process():
            self._cuda.cuGraphExecDestroy(self._executable)
