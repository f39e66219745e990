"""What every back end offers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray
from tunewright.backends.records import CompiledKernel, CompileRequest, LaunchCandidate, Planning
from tunewright.ir.nodes import Definition


class LoadedKernel(Protocol):
    """A compiled kernel that is ready to run."""

    @property
    def native_entry(self) -> int | None:
        """The address of its entry point, if native code may call it without Python."""

    def launch(self, arguments: Sequence[Any], threads: int) -> None:
        """Run it on its memory's arrays and on NumPy scalars, one for each parameter."""


class NativeLoadedKernel(LoadedKernel, Protocol):
    """What a kernel must also offer if it has a native entry."""

    def failure(self, status: int, record: Sequence[int]) -> BaseException:
        """What `launch` raises when the entry returns this status and leaves this fault record."""


class Memory(Protocol):
    """A device's own memory, with the queue that works on it in order. One object per device.

    Offsets and sizes are in bytes. Every failure of the device is a DeviceError. If it has a method
    `dlpack`, that gives for one of its arrays an object which speaks DLPack. If it has `written`,
    that is given each adopted array that a call has changed.
    """

    @property
    def device(self) -> str:
        """The name that selects it, such as `webgpu` or `cuda:1`."""

    def allocate(self, size: int) -> Any:
        """A buffer with unspecified contents, which is given back when the object is dropped."""

    def write(self, buffer: Any, offset: int, data: NDArray[np.uint8]) -> None:
        """The caller may change the data as soon as this returns."""

    def read(self, buffer: Any, offset: int, size: int) -> NDArray[np.uint8]:
        """Waits for the work before it."""

    def copy(self, source: Any, offset: int, size: int) -> Any:
        """A new buffer with these bytes of the source."""

    def address(self, buffer: Any) -> int:
        """A number by which overlap can be told: distinct live bytes have distinct addresses."""

    def run(self, launches: Sequence[tuple[LoadedKernel, Sequence[Any]]]) -> None:
        """As each kernel's `launch` in turn, but handed to the device in the cheapest way."""

    def time(self, work: Callable[[], object]) -> float:
        """The nanoseconds that the device takes for what `work` hands it."""

    def adopt(self, foreign: Any) -> DeviceArray:
        """Another library's array on this device, without a copy. DeviceError if it is not."""

    def export(self, array: DeviceArray, like: Any) -> Any:
        """The array as one of the library that `like` is from, without a copy."""


class Backend(Protocol):
    """Back ends for the same device and settings are equal, and hashable."""

    @property
    def name(self) -> str: ...

    @property
    def target(self) -> str:
        """The instruction set."""

    @property
    def threads(self) -> int: ...

    @property
    def planning(self) -> Planning: ...

    def memory(self) -> Memory | None:
        """None if kernels take NumPy arrays. Raises DeviceError if the device is not there."""

    def description(self) -> str:
        """The hardware, in words."""

    def identity(self) -> str:
        """Whatever changes the code, beside the request and Tunewright's own source."""

    def candidates(self, definition: Definition) -> Sequence[LaunchCandidate]:
        """Best estimate first. The first is what runs untuned."""

    def compile(self, request: CompileRequest) -> CompiledKernel: ...

    def load(self, compiled: CompiledKernel) -> LoadedKernel: ...
