"""The GPUs that Triton compiles for, as a few numbers each.

Limits are the architecture's. Speeds are those of its usual data-centre part, and only rank
candidates.
"""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from tunewright.support.errors import DeviceError

Platform = Literal["cuda", "hip"]

MOST_RESIDENT_GROUPS = 16
"""So many fit on one processor of every architecture, if they need little else."""
_REGISTER_STEP, _RESERVED_BYTES = 8, 1024


class Target(NamedTuple):
    name: str
    platform: Platform
    shared_memory: int
    """In bytes, for one group."""
    processors: int
    bandwidth: float
    """In bytes a nanosecond."""
    vector_speed: float
    """In float32 multiply-adds a nanosecond."""
    matrix_speed: float
    """In half-precision multiply-adds a nanosecond."""
    warp_size: int = 32
    registers: int = 65536
    """Of 32 bits, on one processor."""
    resident_threads: int = 2048
    most_stages: int = 4
    matrix_rows: int = 16
    """The fewest rows of a tile that the fastest matrix instruction takes."""
    float64_dots: bool = False
    tf32: bool = True

    def resident(self, warps: int, registers: int, shared: int) -> int:
        """The groups on one processor at once, given a thread's registers and a group's bytes."""
        threads = warps * self.warp_size
        held = threads * max(-(-registers // _REGISTER_STEP), 1) * _REGISTER_STEP
        by_memory = self.shared_memory // (shared + _RESERVED_BYTES)
        most = MOST_RESIDENT_GROUPS, self.resident_threads // threads, self.registers // held
        return max(min(*most, by_memory), 1)


_VOLTA = Target("sm_70", "cuda", 96 << 10, 80, 900, 7800, 7800, most_stages=2, tf32=False)
_AMPERE = Target("sm_80", "cuda", 163 << 10, 108, 1900, 9700, 156_000, float64_dots=True)
_HOPPER = Target("sm_90", "cuda", 227 << 10, 132, 3300, 33_000, 490_000, float64_dots=True)
_CDNA2 = Target("gfx90a", "hip", 64 << 10, 104, 1600, 11_000, 90_000, 64, 131072, most_stages=2)
_CDNA3 = _CDNA2._replace(processors=304, bandwidth=5300, vector_speed=40_000, matrix_speed=650_000)
_KNOWN = (
    _VOLTA,
    _VOLTA._replace(name="sm_75", shared_memory=64 << 10, processors=40, resident_threads=1024),
    _AMPERE,
    Target("sm_86", "cuda", 99 << 10, 84, 700, 18_000, 75_000, resident_threads=1536),
    _HOPPER._replace(matrix_rows=64),
    Target("sm_100", "cuda", 227 << 10, 148, 7700, 37_000, 1_100_000, matrix_rows=64),
    Target("sm_120", "cuda", 99 << 10, 170, 1700, 52_000, 105_000, resident_threads=1536),
    _CDNA2._replace(tf32=False),
    _CDNA3._replace(name="gfx942", float64_dots=True),
    _CDNA3._replace(name="gfx950", shared_memory=160 << 10, processors=256, tf32=False),
    Target("gfx1030", "hip", 64 << 10, 48, 960, 30_000, 61_000, most_stages=2, tf32=False),
)
_NAMES = {"cuda": r"sm_([7-9]\d|\d{3})", "hip": r"gfx(9[0-9a-f]{2}|1[0-9a-f]{3})"}
_EXAMPLES = {"cuda": "sm_80 or sm_90", "hip": "gfx942"}


def named_target(platform: Platform, name: str) -> Target:
    """An architecture that is not listed is taken to be like its nearest older relative."""
    if not re.fullmatch(_NAMES[platform], name):
        raise DeviceError(f"{platform} has no target {name!r}; name one like {_EXAMPLES[platform]}")
    family = [target for target in _KNOWN if target.platform == platform]
    older = [target for target in family if _generation(target.name) <= _generation(name)]
    return (older or family[:1])[-1]._replace(name=name)


def _generation(name: str) -> int:
    return int(name.removeprefix("sm_").removeprefix("gfx"), 16)
