"""What a GPU and Triton's interpreter share: memory from PyTorch's allocator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray
from tunewright.backends.triton.host import exchange
from tunewright.backends.triton.host.binding import Entry
from tunewright.backends.triton.host.buffers import Buffer, Fresh, Layout, as_tensor, host_bytes
from tunewright.backends.triton.host.compiler import Facts
from tunewright.backends.triton.host.driver import failure
from tunewright.backends.triton.launch_record import Function

_MOST_RESULTS = 1024

Launches = Sequence[tuple[Any, Sequence[Any]]]


class SideStream(Protocol):
    """A queue for a kernel that stays, beside the one on which all other work goes on."""

    def launch(self, kernel: Any, arguments: Sequence[Any]) -> None: ...

    def is_idle(self) -> bool: ...

    def finish_others(self) -> None:
        """Waits for the work that this thread has queued in the usual way."""


class TorchMemory(ABC):
    device: str
    place: torch.device
    tensor_device: int
    """What `Tensor.get_device` gives for its tensors."""
    dlpack_devices: tuple[tuple[int, int], ...]
    target: str
    processors: int
    description: str
    surely_resident: int
    """So many groups of any kernel run at once."""
    patience: int
    """The looks at memory after which a resident group stops waiting."""

    def __init__(self) -> None:
        self.has_borrowed = False
        self._results: dict[int, tuple[Any, tuple[int, ...], tuple[int, ...], Layout]] = {}
        """By size: how to allocate a tensor like the last one that was exported whole."""

    @abstractmethod
    def entry(self, module: ModuleType, function: Function, facts: Facts) -> Entry: ...

    @abstractmethod
    def run(self, launches: Launches) -> None: ...

    @abstractmethod
    def time(self, work: Callable[[], object]) -> float: ...

    @abstractmethod
    def admit(self, module: ModuleType) -> None:
        """Readies a module that has just been made."""

    @abstractmethod
    def borrowing_stream(self) -> int | None:
        """The stream that a lender is to make wait, as DLPack numbers it."""

    @abstractmethod
    def resident_groups(self, entry: Entry, warps: int) -> int:
        """How many groups of this code run at once."""

    @abstractmethod
    def shared_with_host(self, size: int) -> tuple[Buffer, NDArray[np.uint8]]:
        """Zeros that the host and a running kernel both see."""

    @abstractmethod
    def side_stream(self) -> SideStream: ...

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        try:
            yield
        except RuntimeError as problem:
            raise failure(self.device, what, problem) from problem

    def allocate(self, size: int) -> Buffer:
        try:
            if known := self._results.get(size):
                make, shape, steps, layout = known
                return Fresh(make(shape, steps), size, layout)
            if size >= 2**63:
                raise RuntimeError("out of memory")
            return Fresh(torch.empty(size or 1, dtype=torch.uint8, device=self.place), size, None)
        except RuntimeError as problem:
            raise failure(self.device, f"allocating {size:,} bytes", problem) from problem

    def write(self, buffer: Buffer, offset: int, data: NDArray[np.uint8]) -> None:
        if data.size:
            data = np.ascontiguousarray(data)
            with self.doing("copying to it"):
                buffer.bytes(offset, data.nbytes).copy_(host_bytes(data.ctypes.data, data.nbytes))

    def read(self, buffer: Buffer, offset: int, size: int) -> NDArray[np.uint8]:
        data = np.empty(size, np.uint8)
        if size:
            with self.doing("copying from it"):
                torch.from_numpy(data).copy_(buffer.bytes(offset, size))
        return data

    def copy(self, source: Buffer, offset: int, size: int) -> Buffer:
        result = self.allocate(size)
        if size:
            with self.doing("copying"):
                result.bytes(0, size).copy_(source.bytes(offset, size))
        return result

    def address(self, buffer: Buffer) -> int:
        return buffer.pointer

    adopt = exchange.adopt

    def export(self, array: DeviceArray, like: Any) -> Any:
        """Viewing bytes as a tensor costs more than a launch, so results are allocated to fit."""
        buffer, layout = array.buffer, (array.dtype, array.shape, array.strides)
        if type(buffer) is not Fresh or array.offset:
            return exchange.in_kind(as_tensor(array), like)
        if buffer.layout == layout:
            tensor, buffer.layout = buffer.owner, None
        else:
            tensor = as_tensor(array)
            is_whole = 0 < tensor.nbytes == buffer.size and exchange.is_dense(tensor)
            if is_whole and min(array.strides, default=0) >= 0:
                if len(self._results) >= _MOST_RESULTS:
                    self._results.clear()
                make = tensor.new_empty(0).new_empty_strided
                self._results[buffer.size] = make, array.shape, tensor.stride(), layout
        return tensor if type(like) is torch.Tensor else exchange.in_kind(tensor, like)

    def written(self, foreign: Any) -> None:
        """Lets autograd notice that a tensor it saved has been changed."""
        if isinstance(foreign, torch.Tensor):
            torch._C._increment_version((foreign,))

    def dlpack(self, array: DeviceArray) -> Any:
        """PyTorch has no read-only tensors."""
        return as_tensor(array) if array.writable else as_tensor(array).clone()
