"""The open wgpu device, with its failures turned into DeviceError."""

from __future__ import annotations

import os
import threading
from types import TracebackType
from typing import Any

from tunewright.backends.webgpu import adapter
from tunewright.backends.webgpu.adapter import FEATURES, LIMITS, Capabilities
from tunewright.support.errors import DeviceError

COPY_SOURCE, COPY_TARGET = 0x4, 0x8
MAP_READ, UNIFORM, STORAGE, QUERY_RESOLVE = 0x1, 0x40, 0x80, 0x200


class Device:
    """All use of wgpu happens inside `with device:`, which admits one thread at a time."""

    def __init__(self, capabilities: Capabilities) -> None:
        handle = adapter.handle()
        import wgpu

        self.capabilities = capabilities
        self.cuts_loops = adapter.actual().loop_limit is not None
        self._errors = wgpu.GPUError
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._lost: str | None = None
        offered = (names for name, names in FEATURES.items() if getattr(capabilities, name))
        limits = {key: getattr(capabilities, name) for name in LIMITS for key in LIMITS[name]}
        try:
            self.wgpu: Any = handle.request_device_sync(
                label="tunewright",
                required_features=sorted({feature for names in offered for feature in names}),
                required_limits=limits,
            )
        except (RuntimeError, wgpu.GPUError) as error:
            raise DeviceError(f"the WebGPU adapter would not open: {error}") from error

    def __enter__(self) -> None:
        if os.getpid() != self._process:
            raise DeviceError(adapter.FORKED)
        self._lock.acquire()
        if self._lost:
            self._lock.release()
            raise DeviceError(self._lost)

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._lock.release()
        if isinstance(error, self._errors):
            raise self.failure(error) from error

    def failure(self, error: BaseException) -> DeviceError:
        if is_loss(error):
            self._lost = "the WebGPU device was lost with its arrays; only a new process can use it"
            return DeviceError(self._lost)
        if is_exhaustion(error):
            return DeviceError("the WebGPU device is out of memory")
        return DeviceError(f"the WebGPU device failed: {error}")

    def buffer(self, size: int, usage: int) -> Any:
        return self.wgpu.create_buffer(size=size, usage=usage)

    def wait(self) -> None:
        """Until all that was submitted is done, and the buffers that only it held are freed."""
        self.wgpu._poll_wait()

    def map_for_reading(self, buffer: Any, size: int) -> None:
        """Waits for all that was submitted."""
        mapping = buffer.map_async("READ_NOSYNC", 0, size)
        # Left to itself wgpu looks for the result between naps, which costs over a millisecond.
        self.wait()
        try:
            mapping.sync_wait()
        except RuntimeError as error:
            raise self.failure(error) from error

    def tick_ns(self) -> float:
        """The unit of its timestamps, for which wgpu has no Python name."""
        from wgpu.backends.wgpu_native._ffi import lib

        return float(lib.wgpuQueueGetTimestampPeriod(self.wgpu.queue._internal))


def is_loss(error: BaseException) -> bool:
    return "device is lost" in str(error).lower()


def is_exhaustion(error: BaseException) -> bool:
    return "OutOfMemory" in type(error).__name__ or "not enough memory" in str(error).lower()
