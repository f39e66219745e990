"""Two make-believe H100s, on which Triton's real compiler and both launchers run.

Only NVIDIA's driver and `torch.cuda` are replaced. Memory is the host's, and kernels do not run.
It takes a process of its own, in which Triton has not been imported to interpret.
"""

import ctypes
import importlib.util
import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

OUT_OF_MEMORY, INVALID_CONTEXT, ILLEGAL_ADDRESS, NOT_SUPPORTED = 2, 201, 700, 801
SIDE_STREAM = 55
_OBSERVER = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, *[ctypes.c_void_p] * 3)


class _Config(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
    )


class Launched(NamedTuple):
    kernel: object
    groups: int
    threads: int
    stream: int
    device: int
    parameters: list[bytes]
    """As wide as the PTX declares them."""

    def integer(self, position):
        return int.from_bytes(self.parameters[position], "little", signed=True)


class StandIn:
    def __init__(self, folder):
        self.library = _build_driver(Path(folder))
        self.kernels = []
        self.reset()
        self._observer = _OBSERVER(lambda call, *rest: self._observe(call.decode(), *rest))
        self.library.observe(self._observer)
        self._replace_torch_cuda()
        self._note_compiled_kernels()

    def reset(self):
        self.device, self.streams, self.capturing = 0, {0: 0, 1: 0}, False
        self.launched, self.calls, self.failures = [], [], {}
        self.captures, self.graphs = {}, {}
        self.clock, self.finished, self.costs = 0.0, True, {"launch": 1.0, "replay": 1.0}
        """In milliseconds, which only the events read."""

    def stop_observing(self):
        self.library.observe(None)

    def _observe(self, call, first, second, third):
        if call in self.failures:
            return self.failures[call]
        if call == "launch":
            launch = self._decode(_Config.from_address(first), second, third)
            if launch.stream in self.captures:
                self.captures[launch.stream].append(launch)
                return 0
            self.launched.append(launch)
        elif call == "begin_capture":
            self.captures[first] = []
        elif call == "end_capture":
            self.graphs[second] = self.captures.pop(first)
        elif call == "replay":
            self.launched += [each._replace(stream=second or 0) for each in self.graphs[first]]
        elif call == "destroy":
            self.graphs.pop(first, None)
        self.calls.append(call)
        self.clock += self.costs.get(call, 0)
        return 0

    def _decode(self, config, function, values):
        kernel = next(each for each in self.kernels if each.function == function)
        declared = kernel.asm["ptx"].partition(".visible .entry")[2].partition(")")[0]
        widths = [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", declared)]
        pointers = (ctypes.c_void_p * len(widths)).from_address(values)
        parameters = list(map(ctypes.string_at, pointers, widths))
        stream = config.stream or 0
        return Launched(kernel, config.grid[0], config.block[0], stream, self.device, parameters)

    def _note_compiled_kernels(self):
        import triton.compiler

        real = triton.compiler.compile

        def compile_and_note(*arguments, **keywords):
            self.kernels.append(real(*arguments, **keywords))
            return self.kernels[-1]

        triton.compiler.compile = compile_and_note

    def _replace_torch_cuda(self):
        import torch

        gpu = self

        @contextmanager
        def on_device(index):
            before, self.device = self.device, index
            try:
                yield
            finally:
                self.device = before

        class Event:
            def __init__(self, enable_timing):
                self.cuda_event, self.timed = id(self), enable_timing

            def record(self, stream):
                self.at = gpu.clock
                gpu.calls.append(f"record on {stream}")

            def query(self):
                return gpu.finished

            def synchronize(self):
                gpu.calls.append("wait")

            def elapsed_time(self, end):
                assert self.timed and end.timed
                return end.at - self.at

        class Stream:
            def __init__(self, index):
                self.index, self.number = index, SIDE_STREAM

            def query(self):
                return gpu.finished

        @contextmanager
        def on_stream(stream):
            before, self.streams[stream.index] = self.streams[stream.index], stream.number
            try:
                yield
            finally:
                self.streams[stream.index] = before

        properties = SimpleNamespace(
            name="Stand-in", major=9, minor=0, multi_processor_count=132, total_memory=1 << 20
        )
        torch.Tensor.__dlpack_device__ = lambda tensor: (2, 0)
        torch.Tensor.pin_memory = lambda tensor: tensor
        torch.version.cuda, torch.version.hip = "12.8", None
        torch._C._cuda_getDevice = lambda: self.device
        torch._C._cuda_getCurrentRawStream = lambda index: self.streams[index]
        vars(torch.cuda).update(
            is_available=lambda: True,
            device_count=lambda: 2,
            get_device_properties=lambda index: properties,
            get_device_capability=lambda index: (9, 0),
            current_device=lambda: self.device,
            current_stream=lambda index: self.streams[index],
            is_current_stream_capturing=lambda: self.capturing,
            device=on_device,
            Event=Event,
            Stream=Stream,
            stream=on_stream,
        )

        from tunewright.backends.triton.host.gpu import GpuMemory

        real = GpuMemory.__init__

        def open_on_the_host(memory, *arguments):
            real(memory, *arguments)
            memory.place, memory.tensor_device = torch.device("cpu"), -1

        GpuMemory.__init__ = open_on_the_host


def _build_driver(folder):
    """Once it is loaded, its name leads every later search for the driver to it."""
    triton = Path(importlib.util.find_spec("triton").origin).parent
    source, library = Path(__file__).with_name("libcuda.c"), folder / "libcuda.so.1"
    options = ["-shared", "-fPIC", f"-I{triton}/backends/nvidia/include"]
    subprocess.run(["cc", *options, "-Wl,-soname,libcuda.so.1", source, "-o", library], check=True)
    os.environ["TRITON_LIBCUDA_PATH"] = str(folder)
    return ctypes.CDLL(str(library))
