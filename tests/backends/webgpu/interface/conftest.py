"""Runs a few lines of hand-written WGSL through the interface and the launcher."""

import math

import numpy as np
import pytest

from tunewright.backends.arrays import DeviceArray, empty
from tunewright.backends.gpu.regions import Phase
from tunewright.backends.gpu.script import Dispatch
from tunewright.backends.webgpu import adapter, host
from tunewright.backends.webgpu.host.phase import LoadedPhase
from tunewright.backends.webgpu.interface import Interface
from tunewright.backends.webgpu.interface.layout import Layout
from tunewright.backends.webgpu.scalars import Scalars
from tunewright.ir.dtypes import INT64
from tunewright.ir.nodes import Array, Axis, Definition, Store, Value


class Shader:
    """`writes` gives, for the position of each array that is written, its atomic or None."""

    def __init__(self, arguments, writes, messages=(), scattered=False):
        self.arguments = arguments
        self.parameters = tuple(
            Array("x", each.dtype, (None,) * len(each.shape), 0, (None,) * len(each.shape))
            if isinstance(each, DeviceArray)
            else Value("scalar", (), each.dtype)
            for each in arguments
        )
        index = Value("bound", (), INT64, (Axis("i", None, 1),) if scattered else ())
        stores = [
            Store(self.parameters[n], (index,), index, atomic=kind) for n, kind in writes.items()
        ]
        phase = Phase(Definition("probe", self.parameters, [*stores, *messages]))
        self.scalars = Scalars(adapter.present())
        self.interface = Interface(phase, adapter.present(), self.scalars, "int32")

    def at(self, position, *indices):
        array = self.parameters[position]
        return array, self.interface.offset(array, indices)

    def load(self, position, *indices):
        return self.interface.load(*self.at(position, *indices))

    def store(self, position, value, *indices):
        return self.interface.store(*self.at(position, *indices), value)

    def run(self, body, groups=1, threads=1, mailbox=None):
        """The body sees `i`, the invocation's number among all, and `thread`."""
        interface, memory = self.interface, host.memory()
        lines = [
            interface.entry("main", threads, ["@builtin(local_invocation_index) thread: u32"]),
            f"let i = {interface.group()} * {threads} + i32(thread);",
            body,
            interface.epilogue() + "}",
        ]
        source = "\n".join([interface.declarations(), self.scalars.functions(), *lines])
        with memory.gpu:
            phase = LoadedPhase(
                memory, "probe", source, "main", Layout.from_json(interface.layout())
            )
            phase.enqueue(Dispatch(0, tuple(self.arguments), (groups,), mailbox))
            memory.queue.submit()


@pytest.fixture
def shader():
    return Shader


@pytest.fixture
def upload():
    def upload(whole, view=lambda x: x):
        """The view of a copy on the device, and that copy."""
        memory = host.memory()
        copy = empty(memory, whole.dtype, whole.shape)
        memory.write(copy.buffer, 0, whole.reshape(math.prod(whole.shape)).view(np.uint8))
        part = view(whole)
        offset = part.ctypes.data - whole.ctypes.data
        return DeviceArray(memory, copy.buffer, part.dtype, part.shape, part.strides, offset), copy

    return upload
