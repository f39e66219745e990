"""CUDA graphs through the driver's own calls.

Captured kernels get raw addresses and draw no random numbers, so they need neither the memory pool
of PyTorch's graphs nor its generator, which a capture would take from every other thread.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from ctypes import byref, c_void_p

from tunewright.backends.triton.host.libcuda import check, libcuda

_NON_BLOCKING_STREAM = 1
_THIS_THREAD_ONLY = 1


class Graph:
    def __init__(self, enqueue: Callable[[int], None]) -> None:
        """Records, without running it, what `enqueue` hands to the stream that it is given."""
        self._executable, self._process = c_void_p(), os.getpid()
        self._cuda = cuda = libcuda()
        stream, graph = c_void_p(), c_void_p()
        check(cuda.cuStreamCreate(byref(stream), _NON_BLOCKING_STREAM))
        try:
            check(cuda.cuStreamBeginCapture_v2(stream, _THIS_THREAD_ONLY))
            try:
                enqueue(stream.value or 0)
            finally:
                status = cuda.cuStreamEndCapture(stream, byref(graph))
            check(status)
            check(cuda.cuGraphInstantiateWithFlags(byref(self._executable), graph, 0))
        finally:
            if graph:
                cuda.cuGraphDestroy(graph)
            cuda.cuStreamDestroy_v2(stream)

    def launch(self, stream: int) -> None:
        check(self._cuda.cuGraphLaunch(self._executable, stream))

    def __del__(self, process: Callable[[], int] = os.getpid) -> None:
        # The driver lets a launch that is under way finish first.
        if self._executable and self._process == process():
            self._cuda.cuGraphExecDestroy(self._executable)
