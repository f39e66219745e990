"""Questions to the operating system. Each has a portable answer for systems that do not tell."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from tunewright.support import settings

_ROOT = Path("/")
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
    if sys.platform == "darwin":
        names = ("hw.l1dcachesize", "hw.l2cachesize", "hw.l3cachesize")
        sizes = [int.from_bytes(_sysctl(name), sys.byteorder) for name in names]
    else:
        sizes = _linux_caches(_ROOT / f"sys/devices/system/cpu/cpu{min(_allowed_cpus())}/cache")
    l1, l2, l3 = sizes
    return l1 or _TYPICAL_CACHES[0], l2 or _TYPICAL_CACHES[1], l3 or l2 or _TYPICAL_CACHES[2]


@cache
def processor_name() -> str:
    if sys.platform == "darwin":
        name = _sysctl("machdep.cpu.brand_string").rstrip(b"\0").decode(errors="replace")
    else:
        name = _linux_processor(_ROOT / "proc/cpuinfo")
    if name:
        return name
    import platform

    return platform.processor() or platform.machine() or "unknown processor"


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

    value = ctypes.create_string_buffer(256)
    size = ctypes.c_size_t(len(value))
    query = ctypes.CDLL(None).sysctlbyname
    failed = query(name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0))
    return b"" if failed else value.raw[: size.value]
