"""The instruction sets that the CPU back end writes code for. A target is a few numbers."""

from __future__ import annotations

import platform
from dataclasses import dataclass, replace
from functools import cache

from tunewright.support.errors import DeviceError


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    cpu: str
    features: tuple[str, ...]
    vector_bytes: int
    registers: int
    has_fma: bool
    narrowest_masked_lane: int | None
    """The bytes in the narrowest lane that can be loaded and stored under a mask."""
    product_tile: tuple[int, int]
    """Rows by vectors of accumulators in a matrix product's innermost loop."""

    @property
    def has_mask_registers(self) -> bool:
        """With them, an access under a mask costs no more than one without."""
        return self.narrowest_masked_lane == 1

    @property
    def multiplies_pairs(self) -> bool:
        """Whether one instruction sums the products of neighbouring int16 lanes into int32."""
        return self.architecture == "x86_64"

    @property
    def triple(self) -> str:
        from llvmlite import binding

        if self.architecture == host_architecture():
            return str(binding.get_process_triple())
        return f"{self.architecture}-unknown-linux-gnu"

    def __str__(self) -> str:
        return f"{self.name} {self.cpu} {','.join(self.features)}"


_AVX2 = ("avx2", "fma", "f16c", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")

# Best first within each architecture.
TARGETS = {
    target.name: target
    for target in (
        Target("avx512", "x86_64", "skylake-avx512", _AVX512, 64, 32, True, 1, (6, 4)),
        Target("avx2", "x86_64", "haswell", _AVX2, 32, 16, True, 4, (6, 2)),
        Target("sse", "x86_64", "x86-64-v2", ("sse4.2",), 16, 16, False, None, (4, 2)),
        Target("neon", "aarch64", "generic", ("neon",), 16, 32, True, None, (6, 4)),
    )
}


def host_architecture() -> str:
    machine = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)


@cache
def runnable_targets() -> tuple[Target, ...]:
    """What this processor can run, best first."""
    from llvmlite import binding

    architecture = host_architecture()
    candidates = [target for target in TARGETS.values() if target.architecture == architecture]
    if architecture == "x86_64":
        present = binding.get_host_cpu_features()
        candidates = [t for t in candidates if all(present.get(name) for name in t.features)]
    return tuple(candidates)


@cache
def host_target(forced: str | None = None) -> Target:
    """The best target for this processor, or the forced one if the processor can run it."""
    runnable = runnable_targets()
    if not runnable:
        raise DeviceError(
            f"Tunewright needs x86-64 with SSE4.2, or AArch64; this is {platform.machine()}"
        )
    if forced is not None:
        if TARGETS[forced] not in runnable:
            names = ", ".join(target.name for target in runnable)
            raise DeviceError(f"cpu_target is {forced!r}, but this processor runs only: {names}")
        return TARGETS[forced]
    from llvmlite import binding

    best = runnable[0]
    if best.architecture != "x86_64":
        return best
    # A virtual machine may hide features that the processor's name implies, so list them all.
    features = dict(binding.get_host_cpu_features())
    features["sse4a"] = False  # It has no AVX form, and mixing the two stalls the core.
    listed = tuple(name if on else f"-{name}" for name, on in sorted(features.items()))
    return replace(best, cpu=binding.get_host_cpu_name(), features=listed)


def named_target(name: str) -> Target:
    """A target by its own name or its architecture's, whether or not it can run here."""
    known = {**TARGETS, "aarch64": TARGETS["neon"], "x86_64": TARGETS["avx2"]}
    if name not in known:
        raise DeviceError(f"there is no CPU target {name!r}; choose from: {', '.join(known)}")
    return known[name]
