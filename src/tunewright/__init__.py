"""Tunewright turns NumPy functions and tile kernels into fused, tuned machine code."""

from typing import TYPE_CHECKING, Any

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
    ContractError,
    DeviceError,
    Error,
    FallbackWarning,
    TuneError,
)
from tunewright.support.settings import override as settings
from tunewright.tuning.autotune import autotune

# What loads on first use: the module, and the name in it unless the module itself is meant.
_LAZY = {
    "Megakernel": ("tunewright.megakernel", "Megakernel"),
    "exact": ("tunewright.exact", None),
    "megakernel": ("tunewright.megakernel", None),
    "op": ("tunewright.graph.declared.op", "op"),
    "pytorch": ("tunewright.integrations.pytorch", None),
    "sheaf": ("tunewright.sheaf", None),
    "verify": ("tunewright.proofs.verify", "verify"),
}

if TYPE_CHECKING:
    from tunewright.graph.declared.op import op
    from tunewright.megakernel import Megakernel
    from tunewright.proofs.verify import verify
else:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        path, member = _LAZY[name]
        module = import_module(path)
        return getattr(module, member) if member else module

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "BoundsError",
    "CompileError",
    "ConfigError",
    "Const",
    "ContractError",
    "DeviceError",
    "Error",
    "FallbackWarning",
    "Megakernel",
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
    "op",
    "random",
    "settings",
    "stats",
    "tiles",
    "to_device",
    "verify",
    "zeros",
]
