"""The megakernel on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.backends.protocol import Backend
from tunewright.megakernel.ring import Ring
from tunewright.runtime.devices import backend_for
from tunewright.support.errors import DeviceError


def open_ring(
    device: str, ops: Sequence[Any], slots: int, workers: int | None, mode: str, io: bool
) -> Ring:
    from tunewright.megakernel.gpu.once import OnceRing
    from tunewright.megakernel.gpu.persistent import PersistentRing

    backend = offering(backend_for(device), mode, io)
    return (PersistentRing if mode == "persistent" else OnceRing)(backend, ops, slots, workers)


def offering(backend: Backend, mode: str, io: bool) -> GpuBackend:
    """The back end, if it can run such a ring."""
    name = backend.name
    if not isinstance(backend, GpuBackend) or name.startswith("hip"):
        raise DeviceError(f"a megakernel runs on cpu, cuda or webgpu, but not on {name}")
    if io:
        raise DeviceError(f"workers on {name} cannot poll for I/O; use the CPU, or io=False")
    if mode == "persistent" and not backend.has_pointers:
        raise DeviceError(
            f"a megakernel on {name} cannot be persistent, because the device does not promise "
            "forward progress to a workgroup while another waits; use mode='once'"
        )
    return backend
