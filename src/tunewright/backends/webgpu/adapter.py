"""Finds the WebGPU adapter, and says what an adapter can do."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from tunewright.support.errors import DeviceError
from tunewright.support.forks import after_fork


@dataclass(frozen=True)
class Capabilities:
    """The defaults are what WebGPU promises of every adapter. Sizes are in bytes."""

    f64: bool = False
    int64: bool = False
    f16: bool = False
    subgroups: bool = False
    timestamps: bool = False
    float32_atomics: bool = False
    int64_atomics: bool = False
    storage_bindings: int = 8
    binding_size: int = 128 << 20
    binding_alignment: int = 256
    buffer_size: int = 256 << 20
    groups_per_axis: int = 65_535
    invocations: int = 256
    """In one workgroup, which is laid out along x."""
    workgroup_memory: int = 16_384
    software: bool = False
    """It runs on the CPU."""
    loop_limit: int | None = None
    """After this many iterations of all its loops together, an invocation's loops end early."""


FEATURES = {
    "f64": ("shader-f64", "shader-int64"),  # WGSL reaches a double's bits only through u64.
    "int64": ("shader-int64",),
    "f16": ("shader-f16",),
    "subgroups": ("subgroup",),
    "timestamps": ("timestamp-query",),
    "float32_atomics": ("shader-float32-atomic",),
    "int64_atomics": ("shader-int64", "shader-int64-atomic-all-ops"),
}
LIMITS = {
    "storage_bindings": ("max-storage-buffers-per-shader-stage",),
    "binding_size": ("max-storage-buffer-binding-size",),
    "binding_alignment": ("min-storage-buffer-offset-alignment",),
    "buffer_size": ("max-buffer-size",),
    "groups_per_axis": ("max-compute-workgroups-per-dimension",),
    "invocations": ("max-compute-invocations-per-workgroup", "max-compute-workgroup-size-x"),
    "workgroup_memory": ("max-compute-workgroup-storage-size",),
}
LLVMPIPE_LOOP_LIMIT = 65_535
FORKED = (
    "WebGPU was in use when this process was forked, and a driver does not survive a fork; "
    "start the process with multiprocessing's 'spawn' or 'forkserver' method"
)

_lock = threading.Lock()
_found: tuple[Any, Capabilities] | None = None
_restriction: Capabilities | None = None
_forked = False


def portable() -> Capabilities:
    return Capabilities()


def present() -> Capabilities:
    """Those of the adapter here. Raises DeviceError if there is none."""
    capabilities = actual()
    return _restriction or capabilities


def actual() -> Capabilities:
    """Likewise, but whatever a test has restricted."""
    return _find()[1]


def handle() -> Any:
    """wgpu's object for the adapter here."""
    return _find()[0]


def description() -> str:
    info = handle().info
    return f"{info['device']} ({info['backend_type']}, {info['description']})"


@contextmanager
def restricted(capabilities: Capabilities) -> Iterator[None]:
    """For tests: the adapter offers only this, on a device of its own that enforces it."""
    global _restriction
    before, _restriction = _restriction, capabilities
    try:
        yield
    finally:
        _restriction = before


def _find() -> tuple[Any, Capabilities]:
    global _found
    if _forked:
        raise DeviceError(FORKED)
    if _found is None:
        with _lock:
            if _found is None:
                adapter = _request()
                _found = adapter, _capabilities_of(adapter)
    return _found


def _request() -> Any:
    try:
        import wgpu
        from wgpu.backends.wgpu_native.extras import set_instance_extras
    except ImportError as error:
        raise DeviceError(
            'the webgpu device needs the wgpu package: pip install "tunewright[webgpu]"'
        ) from error
    except (OSError, RuntimeError) as error:
        raise DeviceError(f"wgpu cannot load its native library: {error}") from error
    with _without_display_probe():
        # Probing OpenGL is slow and noisy. If the program already uses wgpu, its choice stands.
        with suppress(RuntimeError):
            set_instance_extras(backends=["Primary"])
        try:
            return wgpu.gpu.request_adapter_sync(power_preference="high-performance")
        except (RuntimeError, ValueError, wgpu.GPUError) as error:
            reason = " ".join(str(error).split())
            raise DeviceError(
                "no WebGPU adapter was found; it takes a Vulkan, Metal or Direct3D 12 driver "
                f"(without a GPU, Debian's mesa-vulkan-drivers will do). wgpu says: {reason}"
            ) from error


@contextmanager
def _without_display_probe() -> Iterator[None]:
    """Mesa sorts adapters by asking the desktop, and complains on stderr if there is none."""
    switch = "NODEVICE_SELECT"
    if {"XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME", switch} & os.environ.keys():
        yield
        return
    os.environ[switch] = "1"
    try:
        yield
    finally:
        del os.environ[switch]


def _capabilities_of(adapter: Any) -> Capabilities:
    found: dict[str, Any] = {}
    for name, features in FEATURES.items():
        found[name] = all(feature in adapter.features for feature in features)
    for name, limits in LIMITS.items():
        found[name] = min(adapter.limits[limit] for limit in limits)
    return Capabilities(
        **found,
        software=adapter.info["adapter_type"] == "CPU",
        loop_limit=LLVMPIPE_LOOP_LIMIT if "llvmpipe" in adapter.info["device"] else None,
    )


def _after_fork() -> None:
    global _forked
    _forked = _found is not None or _lock.locked()


after_fork(_after_fork)
