"""The devices, and the back end for a device or a named target."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count

from tunewright.backends.protocol import Backend
from tunewright.support import settings
from tunewright.support.errors import DeviceError
from tunewright.support.system import thread_count


@dataclass(frozen=True)
class Device:
    name: str
    description: str
    target: str
    threads: int


def _cpu(target: str | None) -> Backend:
    from tunewright.backends.cpu.backend import CpuBackend
    from tunewright.backends.cpu.targets import host_target, named_target

    now = settings.current()
    instructions = named_target(target) if target else host_target(now.cpu_target)
    return CpuBackend(instructions, thread_count(), now.blas)


def _interpreter(target: str | None) -> Backend:
    from tunewright.backends.interpreter.backend import InterpreterBackend

    if target:
        raise DeviceError(f"the interpreter has no target {target!r}")
    return InterpreterBackend()


def _triton(platform: str, target: str | None) -> Backend:
    from tunewright.backends.triton.backend import triton_backend

    if target and target.isdecimal():
        return triton_backend(f"{platform}:{int(target)}" if int(target) else platform, None)
    return triton_backend(platform, target)


def _webgpu(target: str | None) -> Backend:
    from tunewright.backends.webgpu.backend import webgpu_backend

    return webgpu_backend(target)


_BACKENDS: dict[str, Callable[[str | None], Backend]] = {
    "cpu": _cpu,
    "interpreter": _interpreter,
    "cuda": partial(_triton, "cuda"),
    "hip": partial(_triton, "hip"),
    "webgpu": _webgpu,
}
_NUMBERED = ("cuda", "hip")
"""A machine may have several of these: `cuda` is the first, and `cuda:1` the second."""
_PORTABLE_TARGETS = {"webgpu": "webgpu:portable"}
"""What to compile for when a bare device is the target, and is not there."""

DLPACK_DEVICES = {1: "cpu", 2: "cuda", 3: "cpu", 10: "hip", 11: "cpu", 13: "cuda"}
"""By DLPack's number. The host has pinned memory too, and CUDA managed memory."""


def check_device(name: object) -> None:
    kind, colon, number = name.partition(":") if isinstance(name, str) else ("", "", "")
    is_known = kind in _NUMBERED and number.isdecimal() if colon else kind in _BACKENDS
    if name is not None and not is_known:
        raise DeviceError(
            f"there is no device {name!r}; choose from: {', '.join(_BACKENDS)} "
            "(a target starts with one, as in cpu:avx2)"
        )


def backend_for(target: str | None) -> Backend:
    """A target is a device, perhaps with an instruction set: `cpu`, `cuda:1`, `cuda:sm_90`."""
    name, _, instructions = str(target or "cpu").partition(":")
    check_device(name)
    return _BACKENDS[name](instructions or None)


def backend_to_compile_for(target: str) -> Backend:
    """As `backend_for`, where nothing is going to run."""
    try:
        return backend_for(target)
    except DeviceError:
        if target not in _PORTABLE_TARGETS:
            raise
        return backend_for(_PORTABLE_TARGETS[target])


def devices() -> tuple[Device, ...]:
    """The devices that can run kernels here."""
    present: list[Device] = []
    for kind in _BACKENDS:
        with suppress(DeviceError):
            for number in count() if kind in _NUMBERED else [0]:
                name = f"{kind}:{number}" if number else kind
                backend = backend_for(name)
                memory = backend.memory()
                if number and (memory is None or memory.device != name):
                    break
                present.append(Device(name, backend.description(), backend.target, backend.threads))
    return tuple(present)
