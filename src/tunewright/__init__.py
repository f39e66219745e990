"""Tunewright turns NumPy functions into fused, tuned machine code."""

from tunewright.graph.jit import jit
from tunewright.runtime.devices import devices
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

__all__ = [
    "BoundsError",
    "CompileError",
    "ConfigError",
    "DeviceError",
    "Error",
    "FallbackWarning",
    "TuneError",
    "devices",
    "jit",
    "settings",
    "stats",
]
