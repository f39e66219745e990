"""Runs emitted modules on a GPU or in Triton's interpreter. Importing this imports no extra."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tunewright.backends.protocol import LoadedKernel, Memory
from tunewright.backends.records import CompiledKernel
from tunewright.backends.triton.host import driver, offline
from tunewright.backends.triton.host.driver import device_count, interpreting
from tunewright.support.errors import DeviceError
from tunewright.support.memo import Memo

if TYPE_CHECKING:
    from tunewright.backends.triton.host.memory import TorchMemory

__all__ = ["device_count", "interpreting", "load", "memory_for", "offline", "present_target"]

_memories: Memo[tuple[str, int, bool], TorchMemory] = Memo(1024)


def memory_for(device: str) -> TorchMemory:
    """For `cuda`, which is GPU 0, `cuda:1`, `hip` and so on."""
    platform, _, number = device.partition(":")
    index = int(number or 0)
    return _memories.get((platform, index, interpreting()), lambda: _open(platform, index))


def _open(platform: str, index: int) -> TorchMemory:
    count = device_count(platform)
    if not 0 <= index < count:
        raise DeviceError(f"there is no device {platform}:{index}; the last is {count - 1}")
    driver.require("torch")
    if driver.imported_to_interpret() != interpreting():
        raise DeviceError("TRITON_INTERPRET has changed since Triton was imported; set it before")
    if interpreting():
        from tunewright.backends.triton.host.interpreted import InterpreterMemory

        return InterpreterMemory(platform)
    from tunewright.backends.triton.host.gpu import GpuMemory

    return GpuMemory(platform, index)


def present_target(device: str) -> str:
    """Such as `sm_90` or `gfx942`."""
    return memory_for(device).target


def load(compiled: CompiledKernel, memory: Memory) -> LoadedKernel:
    from tunewright.backends.triton.host.blas import BlasKernel
    from tunewright.backends.triton.host.kernel import TritonKernel
    from tunewright.backends.triton.host.memory import TorchMemory

    assert isinstance(memory, TorchMemory)
    return (BlasKernel if compiled.language == "blas" else TritonKernel)(compiled, memory)
