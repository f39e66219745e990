"""An NVIDIA or AMD GPU. All work goes to PyTorch's current stream on it."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import torch
from numpy.typing import NDArray
from triton.runtime.errors import OutOfResources

from tunewright.backends.arrays import DeviceArray
from tunewright.backends.triton.host import dlpack
from tunewright.backends.triton.host.binding import Entry
from tunewright.backends.triton.host.buffers import Buffer
from tunewright.backends.triton.host.compiler import Facts, compile_function
from tunewright.backends.triton.host.driver import FORKED, failure
from tunewright.backends.triton.host.exchange import Loan
from tunewright.backends.triton.host.graphs import Graphs
from tunewright.backends.triton.host.launchers import through_libcuda, through_triton
from tunewright.backends.triton.host.memory import Launches, SideStream, TorchMemory
from tunewright.backends.triton.launch_record import Function
from tunewright.backends.triton.targets import named_target
from tunewright.support.errors import CompileError, DeviceError
from tunewright.support.forks import after_fork

_FLUSH_BYTES = 256 << 20
_LEGACY_STREAM = 1
"""DLPack's number for CUDA's default stream."""


class GpuMemory(TorchMemory):
    patience = 1 << 14  # A look takes in the order of a microsecond.

    def __init__(self, platform: str, index: int) -> None:
        super().__init__()
        self.device = f"{platform}:{index}" if index else platform
        self.place = torch.device("cuda", index)  # PyTorch calls AMD's GPUs so too.
        self.index = self.tensor_device = index
        self._nvidia = platform == "cuda"
        kinds = (dlpack.CUDA, dlpack.CUDA_MANAGED) if self._nvidia else (dlpack.ROCM,)
        self.dlpack_devices = tuple((kind, index) for kind in kinds)
        with self.doing("starting"):
            found = torch.cuda.get_device_properties(index)
        self.target = (
            f"sm_{found.major}{found.minor}" if self._nvidia else found.gcnArchName.split(":")[0]
        )
        self.processors = self.surely_resident = found.multi_processor_count
        self.description = found.name
        self._flush_bytes = min(_FLUSH_BYTES, found.total_memory // 32)
        # These skip the Stream object and the checks of their public forms, as Triton does.
        self._current_device = torch._C._cuda_getDevice
        self._current_stream = torch._C._cuda_getCurrentRawStream
        self._graphs = Graphs(self) if self._nvidia else None
        self._loans_in_use: deque[tuple[Any, list[Loan]]] = deque()
        after_fork(self._lose)

    def _lose(self) -> None:
        def refuse(*_: object) -> NoReturn:
            raise DeviceError(FORKED)

        vars(self).update(dict.fromkeys(("run", "time", "allocate", "doing", "entry"), refuse))
        self._results.clear()  # Whoever holds the old `allocate` then meets PyTorch's own check.

    def admit(self, module: ModuleType) -> None:
        pass

    def entry(self, module: ModuleType, function: Function, facts: Facts) -> Entry:
        kernel = compile_function(module, function, facts, self.target)
        try:
            with torch.cuda.device(self.index):
                if self._nvidia:
                    return through_libcuda(kernel, function, self.index)
                return through_triton(kernel)
        except OutOfResources as problem:
            raise CompileError(
                f"{function.name} needs {problem.required:,} of {problem.name}, "
                f"and {self.description} has {problem.limit:,}"
            ) from problem
        except Exception as problem:  # Triton builds its launcher with the system's C compiler.
            raise failure(self.device, f"loading {function.name}", problem) from problem

    def resident_groups(self, entry: Entry, warps: int) -> int:
        target = named_target("cuda" if self._nvidia else "hip", self.target)
        return self.processors * target.resident(warps, entry.registers, entry.shared_bytes)

    def shared_with_host(self, size: int) -> tuple[Buffer, NDArray[np.uint8]]:
        """Pinned memory has the same address on the device."""
        with self.doing("pinning memory"), torch.cuda.device(self.index):
            zeros = torch.zeros(size, dtype=torch.uint8).pin_memory()
        return Buffer(zeros.data_ptr(), zeros), zeros.numpy()

    def side_stream(self) -> SideStream:
        return _SideStream(self)

    def run(self, launches: Launches) -> None:
        if self._current_device() != self.index:
            with self.doing("starting"), torch.cuda.device(self.index):
                return self.run(launches)
        stream = self._current_stream(self.index)
        try:
            if len(launches) > 1 and self._graphs is not None:
                self._graphs.run(launches, stream)
            else:
                for kernel, arguments in launches:
                    kernel.enqueue(arguments, stream)
        finally:
            if self.has_borrowed:
                arrays = (a for _, each in launches for a in each if type(a) is DeviceArray)
                self._tell_lenders(array.buffer for array in arrays)

    def copy(self, source: Buffer, offset: int, size: int) -> Buffer:
        result = super().copy(source, offset, size)
        self._tell_lenders([source])
        return result

    def borrowing_stream(self) -> int:
        with self.doing("taking an array"):
            stream: int = self._current_stream(self.index)
        return stream or (_LEGACY_STREAM if self._nvidia else 0)

    def _tell_lenders(self, buffers: Iterable[Buffer]) -> None:
        """DLPack orders our work after a lender's. This orders the lender's next after ours."""
        loans = [buffer for buffer in buffers if type(buffer) is Loan]
        if not (loans or self._loans_in_use):
            return
        with self.doing("handing arrays back"), torch.cuda.device(self.index):
            if torch.cuda.is_current_stream_capturing():
                return
            with suppress(IndexError):
                while self._loans_in_use[0][0].query():
                    self._loans_in_use.popleft()
            if not loans:
                return
            done = self.mark()
            # A lender would reuse the memory as soon as it is given back.
            self._loans_in_use.append((done, loans))
            writers = {loan.library for loan in loans if loan.writable}
            if writers - {"cupy"}:
                done.synchronize()  # DLPack has no way to ask for a library's stream.
            elif writers:
                cuda = sys.modules["cupy"].cuda
                theirs = cuda.get_current_stream(self.index).ptr
                if theirs != self._current_stream(self.index):
                    cuda.runtime.streamWaitEvent(theirs, done.cuda_event)

    def mark(self, timed: bool = False) -> Any:
        """An event, recorded on the current stream."""
        event = torch.cuda.Event(enable_timing=timed)
        event.record(torch.cuda.current_stream(self.index))
        return event

    def time(self, work: Callable[[], object]) -> float:
        """Starts with a cold L2 cache, so that no trial profits from the one before it.

        Emptying the cache also keeps the GPU busy while the host hands it the work.
        """
        with self.doing("timing"), torch.cuda.device(self.index):
            if torch.cuda.is_current_stream_capturing():
                raise DeviceError("nothing can be timed while a CUDA graph is being captured")
            with suppress(torch.OutOfMemoryError):
                torch.empty(self._flush_bytes, dtype=torch.uint8, device=self.place).zero_()
            start = self.mark(timed=True)
        work()
        with self.doing("timing"):
            end = self.mark(timed=True)
            end.synchronize()
            return 1e6 * float(start.elapsed_time(end))


class _SideStream:
    """PyTorch's streams neither wait for the default one, nor make it wait."""

    def __init__(self, memory: GpuMemory) -> None:
        self._memory = memory
        with memory.doing("making a stream"):
            self._stream = torch.cuda.Stream(memory.index)

    def launch(self, kernel: Any, arguments: Sequence[Any]) -> None:
        # The stream is made current so that the kernel's scratch memory is not lent to another.
        with self._memory.doing("launching a kernel"), torch.cuda.stream(self._stream):
            self._memory.run([(kernel, arguments)])

    def is_idle(self) -> bool:
        with self._memory.doing("running a kernel"):
            return bool(self._stream.query())

    def finish_others(self) -> None:
        with self._memory.doing("waiting for its work"):
            self._memory.mark().synchronize()
