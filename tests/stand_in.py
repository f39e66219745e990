"""A device with memory of its own, whose kernels run in the interpreter.

It is as strict as a GPU about what it is handed, and keeps a log of its traffic.
"""

import itertools
import time
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from tunewright.backends.arrays import DeviceArray, byte_span
from tunewright.backends.interpreter.backend import InterpreterBackend
from tunewright.backends.records import GPU_PLANNING, Geometry, Options
from tunewright.runtime import devices
from tunewright.support.errors import DeviceError

_DLPACK_TYPES = itertools.count(100)


class Buffer:
    def __init__(self, data):
        self.data = data


class Tensor:
    """Another library's array on a stand-in device."""

    def __init__(self, array):
        self.array = array
        self.version = 0

    def __dlpack_device__(self):
        return self.array.memory.dlpack_type, 0


class StandInMemory:
    def __init__(self, device):
        self.device = device
        self.dlpack_type = next(_DLPACK_TYPES)
        self.log = Counter()
        self.is_lost = False

    def allocate(self, size):
        self.log["buffers"] += 1
        return Buffer(np.full(size, 0xCD, np.uint8))

    def write(self, buffer, offset, data):
        self.log["written"] += data.size
        buffer.data[offset : offset + data.size] = data

    def read(self, buffer, offset, size):
        assert 0 <= offset <= offset + size <= buffer.data.size
        self.log["read"] += size
        return buffer.data[offset : offset + size].copy()

    def copy(self, source, offset, size):
        return Buffer(source.data[offset : offset + size].copy())

    def address(self, buffer):
        return buffer.data.ctypes.data

    def run(self, launches):
        if self.is_lost:
            raise DeviceError(f"{self.device} is lost")
        self.log["batches"] += 1
        for kernel, arguments in launches:
            assert type(kernel) is StandInKernel
            kernel.interpreted.launch([self._seen(each) for each in arguments], 1)

    def time(self, work):
        traffic, started = (self.log["written"], self.log["read"]), time.perf_counter_ns()
        work()
        assert traffic == (self.log["written"], self.log["read"]), "a transfer was timed"
        self.log["timings"] += 1
        return time.perf_counter_ns() - started

    def adopt(self, foreign):
        if type(foreign) is not Tensor or foreign.array.memory is not self:
            raise DeviceError(f"the array is not on {self.device}")
        return replace(foreign.array)

    def export(self, array, like):
        return type(like)(array)

    def written(self, foreign):
        foreign.version += 1

    def _seen(self, array):
        if isinstance(array, np.generic):
            return array
        assert type(array) is DeviceArray and array.memory is self
        if not array.size:
            return np.empty(array.shape, array.dtype)
        item = array.dtype.itemsize
        assert not any(step % item for step in (array.offset, *array.strides))
        assert array.offset + byte_span(array.shape, array.strides, item)[0] >= 0
        return np.ndarray(array.shape, array.dtype, array.buffer.data, array.offset, array.strides)


@dataclass(frozen=True)
class StandInKernel:
    interpreted: object
    native_entry = None


@dataclass(frozen=True)
class StandInBackend(InterpreterBackend):
    own: StandInMemory
    planning = GPU_PLANNING

    @property
    def name(self):
        return self.own.device

    def memory(self):
        return self.own

    def identity(self):
        return "stand-in"

    def candidates(self, definition):
        (first,) = super().candidates(definition)
        halved = Geometry(tuple(max(size // 2, 1) for size in first.geometry.tile), 1)
        return [first, replace(first, options=Options(halved, (("halved", 1),)))]

    def load(self, compiled):
        return StandInKernel(super().load(compiled))


def plug_in(monkeypatch, name):
    """Adds a device of this name for one test, and gives its memory."""
    backend = StandInBackend(StandInMemory(name))
    monkeypatch.setitem(devices._BACKENDS, name, lambda target: backend)
    monkeypatch.setitem(devices.DLPACK_DEVICES, backend.own.dlpack_type, name)
    return backend.own
