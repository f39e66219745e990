"""Tunewright turns NumPy functions and tile kernels into fused, tuned machine code."""

from typing import TYPE_CHECKING, Any

# Each name loads on first use, so that running an artifact never imports the compiler.
_HOMES = {
    "artifacts.loaded": "load",
    "graph.declared.op": "op",
    "graph.jit": "jit",
    "language.intrinsics": "Const atomic_add atomic_cas atomic_exchange atomic_max atomic_min "
    "choice full grid normal random tiles zeros",
    "language.kernel": "kernel",
    "megakernel": "Megakernel",
    "proofs.verify": "verify",
    "runtime.devices": "devices",
    "runtime.residence.placement": "to_device",
    "runtime.profiling.profile": "profile",
    "support.counters": "stats",
    "support.errors": "ArtifactError BoundsError CompileError ConfigError ContractError "
    "DeviceError Error FallbackWarning TuneError",
    "tuning.autotune": "autotune",
}
# The module, and the name in it unless the module itself is meant.
_LAZY: dict[str, tuple[str, str | None]] = {
    **{name: (module, name) for module, names in _HOMES.items() for name in names.split()},
    "exact": ("exact", None),
    "megakernel": ("megakernel", None),
    "pytorch": ("integrations.pytorch", None),
    "settings": ("support.settings", "override"),
    "sheaf": ("sheaf", None),
}

if TYPE_CHECKING:
    from tunewright.artifacts.loaded import load
    from tunewright.graph.declared.op import op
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
    from tunewright.megakernel import Megakernel
    from tunewright.proofs.verify import verify
    from tunewright.runtime.devices import devices
    from tunewright.runtime.profiling.profile import profile
    from tunewright.runtime.residence.placement import to_device
    from tunewright.support.counters import stats
    from tunewright.support.errors import (
        ArtifactError,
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
else:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        path, member = _LAZY[name]
        try:
            module = import_module(f"{__name__}.{path}")
        except ModuleNotFoundError as problem:
            if problem.name != "torch":
                raise
            # `hasattr` and `help` pass over this kind alone.
            raise AttributeError(f"tw.{name} needs: pip install 'tunewright[torch]'") from None
        found = globals()[name] = getattr(module, member) if member else module
        return found

    def __dir__() -> list[str]:
        return sorted({*_LAZY, *(name for name in globals() if name.startswith("__"))})


__all__ = [
    "ArtifactError",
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
    "load",
    "normal",
    "op",
    "profile",
    "random",
    "settings",
    "stats",
    "tiles",
    "to_device",
    "verify",
    "zeros",
]
