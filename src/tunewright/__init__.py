"""Tunewright turns NumPy functions and tile kernels into fused, tuned machine code."""

from tunewright.graph.jit import jit
from tunewright.language.intrinsics import (
    Const,
    atomic_add,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    choice,
    full,
    grid,
    normal,
    random,
    tiles,
    zeros,
)
from tunewright.language.kernel import kernel
from tunewright.runtime.devices import devices
from tunewright.runtime.placement import to_device
from tunewright.support.counters import stats
from tunewright.support.errors import (
    BoundsError,
    CompileError,
    ConfigError,
    DeviceError,
    Error,
    FallbackWarning,
    TuneError,
)
from tunewright.support.settings import override as settings
from tunewright.tuning.autotune import autotune

__all__ = [
    "BoundsError",
    "CompileError",
    "ConfigError",
    "Const",
    "DeviceError",
    "Error",
    "FallbackWarning",
    "TuneError",
    "atomic_add",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "autotune",
    "choice",
    "devices",
    "full",
    "grid",
    "jit",
    "kernel",
    "normal",
    "random",
    "settings",
    "stats",
    "tiles",
    "to_device",
    "zeros",
]
