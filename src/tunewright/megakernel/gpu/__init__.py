"""The megakernel on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.megakernel.ring import Ring
from tunewright.runtime.devices import backend_for
from tunewright.support.errors import DeviceError


def open_ring(
    device: str, ops: Sequence[Any], slots: int, workers: int | None, mode: str, io: bool
) -> Ring:
    kind = device.partition(":")[0]
    if kind not in ("cuda", "webgpu"):
        raise DeviceError(f"a megakernel runs on cpu, cuda or webgpu, but not on {device}")
    if io:
        raise DeviceError(f"workers on {device} cannot poll for I/O; use the CPU, or io=False")
    if mode == "persistent" and kind == "webgpu":
        raise DeviceError(
            "a megakernel on webgpu cannot be persistent, because WebGPU does not promise that a "
            "workgroup makes progress while another waits; use mode='once'"
        )
    backend = backend_for(device)
    assert isinstance(backend, GpuBackend)
    if mode == "once":
        from tunewright.megakernel.gpu.once import OnceRing

        return OnceRing(backend, ops, slots, workers)
    from tunewright.megakernel.gpu.persistent import PersistentRing

    return PersistentRing(backend, ops, slots, workers)
