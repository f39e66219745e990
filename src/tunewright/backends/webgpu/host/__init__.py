"""Runs compiled kernels through wgpu, which is imported only when a device is opened."""

from __future__ import annotations

import ctypes
import threading

from tunewright.backends.protocol import LoadedKernel
from tunewright.backends.records import CompiledKernel
from tunewright.backends.webgpu import adapter
from tunewright.backends.webgpu.host.kernel import WebGpuKernel, pack
from tunewright.backends.webgpu.host.storage import WebGpuMemory
from tunewright.support.forks import after_fork

__all__ = ["load", "memory", "pack"]

_lock = threading.Lock()
_memories: dict[adapter.Capabilities, WebGpuMemory] = {}


def memory() -> WebGpuMemory:
    """Raises DeviceError if there is no adapter."""
    capabilities = adapter.present()
    with _lock:
        if capabilities not in _memories:
            _memories[capabilities] = WebGpuMemory(capabilities)
        return _memories[capabilities]


def load(compiled: CompiledKernel) -> LoadedKernel:
    """Raises CompileError if the driver rejects a shader."""
    return WebGpuKernel(compiled, memory())


def _abandon_devices() -> None:
    """Closing one waits for the driver's threads, which a forked child lacks. So it never may."""
    for each in _memories.values():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


after_fork(_abandon_devices)
