"""The shared programs that have built-in ops only."""

from __future__ import annotations

import operator
import threading
from functools import lru_cache
from typing import Any, NamedTuple, get_args

from tunewright.backends.records import CompiledKernel, Geometry, Options
from tunewright.megakernel.program import Mode, RingProgram
from tunewright.runtime.compile_cache import compile_kernel
from tunewright.runtime.devices import backend_to_compile_for
from tunewright.runtime.kernel import Kernel
from tunewright.support.errors import ConfigError
from tunewright.support.forks import after_fork

MOST_SLOTS = 1 << 20
CPU_OPTIONS = Options(Geometry((), 1))


class Template(NamedTuple):
    workgroup_size: int
    slot_count: int
    io: bool
    mode: Mode
    kernel: Kernel

    def compile(self, target: str = "cpu") -> CompiledKernel:
        """Its code for a target, such as `cpu:aarch64` or `cuda:sm_90`."""
        backend = backend_to_compile_for(target)
        if backend.name != "cpu":
            from tunewright.megakernel.gpu import offering
            from tunewright.megakernel.gpu.offline import compile_ring

            return compile_ring(offering(backend, self.mode, self.io), target, self.workgroup_size)
        return compile_kernel(self.kernel, backend, CPU_OPTIONS)


@lru_cache(maxsize=64)
def _template(*key: Any) -> Template:
    return Template._make((*key, Kernel(RingProgram(*key).build(), "int64")))


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


_lock = threading.RLock()
"""Without it, threads that miss together would each get an object of their own."""
after_fork(_renew_lock)


def template(
    workgroup_size: int, slot_count: int, io: bool = False, mode: Mode = "persistent"
) -> Template:
    """The ring program. Equal arguments give the same object, while it is among the last 64."""
    if mode not in (modes := get_args(Mode)):
        raise ConfigError(f"there is no mode {mode!r}; choose from: {', '.join(modes)}")
    sizes = checked_count("workgroup_size", workgroup_size), checked_count("slot_count", slot_count)
    with _lock:
        return _template(*sizes, bool(io), mode)


def checked_count(name: str, count: int, most: int = MOST_SLOTS) -> int:
    if isinstance(count, bool) or not hasattr(count, "__index__") or not 1 <= count <= most:
        raise ConfigError(f"{name} must be an integer from 1 to {most}, not {count!r}")
    return operator.index(count)
