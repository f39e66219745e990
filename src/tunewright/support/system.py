"""Questions to the operating system. Each has a portable answer for systems that do not tell.

All that only Linux has is asked here, which `tests/platforms/test_confinement.py` holds.
"""

from __future__ import annotations

import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from tunewright.support import settings

LIBRARY_SUFFIXES = (".so", ".dylib", ".dll", ".a")
NAME: str = sys.platform
MONOTONIC_CLOCK: int | None = getattr(time, "CLOCK_MONOTONIC", None)
"""The number by which native code reads the clock of `monotonic_ns`."""

_ROOT = Path("/")
_MADV_HUGEPAGE = 14
_FORKED_WITHOUT_EXEC = 0x40  # Among Linux's flags of a process.
_FLAGS_FIELD = 6
_TYPICAL_CACHES = (32 * 2**10, 512 * 2**10, 8 * 2**20)
_UNITS = {"K": 2**10, "M": 2**20, "G": 2**30}


def usable_cores() -> int:
    """The cores this process may run on, capped by its container's share of processor time."""
    quota = _cgroup_quota(_ROOT)
    cores = len(_allowed_cpus())
    return cores if quota is None else max(1, min(cores, math.ceil(quota)))


def thread_count() -> int:
    return settings.current().threads or usable_cores()


@cache
def cache_sizes() -> tuple[int, int, int]:
    """Bytes of level 1 data, level 2 and level 3 cache. Without a level 3, level 2 stands in."""
    if NAME == "darwin":
        names = ("hw.l1dcachesize", "hw.l2cachesize", "hw.l3cachesize")
        sizes = [int.from_bytes(_sysctl(name), sys.byteorder) for name in names]
    else:
        sizes = _linux_caches(_ROOT / f"sys/devices/system/cpu/cpu{min(_allowed_cpus())}/cache")
    l1, l2, l3 = sizes
    return l1 or _TYPICAL_CACHES[0], l2 or _TYPICAL_CACHES[1], l3 or l2 or _TYPICAL_CACHES[2]


@cache
def processor_name() -> str:
    if NAME == "darwin":
        name = _sysctl("machdep.cpu.brand_string").rstrip(b"\0").decode(errors="replace")
    else:
        name = _linux_processor(_ROOT / "proc/cpuinfo")
    if name:
        return name
    import platform

    return platform.processor() or platform.machine() or "unknown processor"


def physical_memory() -> int | None:
    """In bytes."""
    if hasattr(os, "sysconf"):
        with suppress(OSError, ValueError):
            return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return None


def huge_page_advice() -> int:
    """What to tell `madvise` to get huge pages, or 0."""
    return _MADV_HUGEPAGE if NAME == "linux" else 0


def monotonic_ns() -> int:
    if MONOTONIC_CLOCK is None:
        return time.perf_counter_ns()
    return time.clock_gettime_ns(MONOTONIC_CLOCK)


def yield_core() -> None:
    if hasattr(os, "sched_yield"):
        os.sched_yield()
    else:
        time.sleep(0)


def running_threads() -> set[int]:
    """The other threads of this process that are on a core or waiting for one, where it is told."""
    found, folder = set(), str(_ROOT / "proc/self/task")
    with suppress(OSError):
        for thread in {*map(int, os.listdir(folder))} - {threading.get_native_id()}:
            with suppress(OSError), open(f"{folder}/{thread}/stat", "rb", 0) as file:
                if file.read(64).rpartition(b")")[2].startswith(b" R"):
                    found.add(thread)
    return found


def is_forked() -> bool:
    """Whether this process is a fork, even from before our import. Only Linux tells."""
    fields = _read(_ROOT / "proc/self/stat").rpartition(")")[2].split()
    return len(fields) > _FLAGS_FIELD and bool(int(fields[_FLAGS_FIELD]) & _FORKED_WITHOUT_EXEC)


def gpu_driver_versions() -> list[str]:
    paths = ("proc/driver/nvidia/version", "sys/module/amdgpu/version")
    return [text.partition("\n")[0] for path in paths if (text := _read(_ROOT / path))]


def c_symbol(name: str) -> int:
    """Its address in Python or, except on Windows, in the C library. 0 if there is none."""
    import ctypes

    try:
        return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0
    except AttributeError:
        return 0


def current_core_function() -> int:
    """The address of `int ()`, which gives the caller's core, or 0."""
    return c_symbol("sched_getcpu")


def errno_function() -> int:
    """The address of `int *()`, which finds the caller's `errno`, or 0."""
    return c_symbol("__errno_location") or c_symbol("__error")


def _allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _read(path: Path, size: int = -1) -> str:
    try:
        with open(path, "rb") as file:
            return file.read(size).decode(errors="replace").strip()
    except OSError:
        return ""


@cache
def _cgroup_quota(root: Path) -> float | None:
    """The tightest quota, in cores, of this process's control group and those above it."""
    quotas = []
    for folder in _cgroup_folders(root):
        words = _read(folder / "cpu.max").split() or [
            _read(folder / "cpu.cfs_quota_us"),
            _read(folder / "cpu.cfs_period_us"),
        ]
        # No limit is written "max" in version 2, and -1 in version 1.
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def _cgroup_folders(root: Path) -> Iterator[Path]:
    for line in _read(root / "proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A container may see only its own group, mounted at the top: the parents cover that.
        own = Path(group.lstrip("/"))
        for mount in {controllers, "cpu"} if controllers else {""}:
            for part in (own, *own.parents):
                yield root / "sys/fs/cgroup" / mount / part


def _linux_caches(folder: Path) -> list[int]:
    sizes = {"1": 0, "2": 0, "3": 0}
    for index in range(4):
        level, kind, size = (_read(folder / f"index{index}" / n) for n in ("level", "type", "size"))
        digits = size.rstrip("".join(_UNITS))
        if level in sizes and kind != "Instruction" and digits.isdecimal():
            sizes[level] = int(digits) * _UNITS.get(size[-1], 1)
    return list(sizes.values())


def _linux_processor(cpuinfo: Path) -> str:
    first_core = _read(cpuinfo, 4096).split("\n\n")[0]
    pairs = (line.partition(":") for line in first_core.splitlines())
    fields = {key.strip(): value.strip() for key, _, value in pairs}
    if "CPU part" in fields:  # Arm cores have numbers in place of a name.
        return f"Arm {fields.get('CPU implementer', '')} part {fields['CPU part']}"
    return fields.get("model name", "")


def _sysctl(name: str) -> bytes:
    import ctypes

    if not (address := c_symbol("sysctlbyname")):
        return b""
    value = ctypes.create_string_buffer(256)
    size = ctypes.c_size_t(len(value))
    query = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4, ctypes.c_size_t)(address)
    failed = query(name.encode(), value, ctypes.byref(size), None, 0)
    return b"" if failed else value.raw[: size.value]
