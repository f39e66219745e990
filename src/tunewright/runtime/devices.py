"""The devices, and the back end for a device or a named target."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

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


_BACKENDS: dict[str, Callable[[str | None], Backend]] = {"cpu": _cpu, "interpreter": _interpreter}


def check_device(name: object) -> None:
    if name is not None and (not isinstance(name, str) or name not in _BACKENDS):
        raise DeviceError(f"there is no device {name!r}; choose from: {', '.join(_BACKENDS)}")


def backend_for(target: str | None) -> Backend:
    """A target is a device, perhaps with an instruction set: `cpu`, `cpu:aarch64`."""
    name, _, instructions = str(target or "cpu").partition(":")
    check_device(name)
    return _BACKENDS[name](instructions or None)


def devices() -> tuple[Device, ...]:
    """The devices that can run kernels here."""
    backends = map(backend_for, _BACKENDS)
    return tuple(Device(b.name, b.description(), b.target, b.threads) for b in backends)
