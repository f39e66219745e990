"""What a variant's code needs, and whether this machine has it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from tunewright.artifacts.fields import fields, require, typed
from tunewright.backends.cpu.targets import TARGETS, host_architecture
from tunewright.support import settings, system
from tunewright.support.errors import DeviceError

if TYPE_CHECKING:
    from tunewright.backends.protocol import Backend

# All that the compiler may use for each target: x86-64's levels 2, 3 and 4.
_SSE = ("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_AVX2 = (*_SSE, "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe")
_AVX512 = (*_AVX2, "avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl")
_FEATURES = {"sse": _SSE, "avx2": _AVX2, "avx512": _AVX512, "neon": ()}
_NUMPY_NAMES = {"fma": "FMA3", "sse4.1": "SSE41", "sse4.2": "SSE42"}
_MUST_EQUAL = ("loop_limit", "binding_alignment")


class Target(NamedTuple):
    backend: str
    name: str
    needs: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{self.backend}:{self.name}"


def target_of(backend: Any) -> Target:
    needs: dict[str, Any] = {}
    if backend.name == "cpu":
        architecture = backend.instructions.architecture
        made_for = system.NAME if architecture == host_architecture() else "linux"
        features = list(_FEATURES[backend.target])
        needs = {"architecture": architecture, "system": made_for, "features": features}
    elif backend.name == "webgpu" and backend.target != "portable":
        offers = vars(backend.capabilities).items()
        needs = {name: each for name, each in offers if name not in ("software", "timestamps")}
    return Target(backend.name.partition(":")[0], backend.target, needs)


def read_target(stored: Any) -> Target:
    backend, name, needs = fields(stored, "a target", "backend name needs")
    if typed(backend, str, "a back end") == "cpu":
        *words, features = fields(needs, "a target's needs", "architecture system features")
        texts = (*words, *typed(features, list, "features"))
        require(all(type(each) is str for each in texts), "a target's needs must be strings")
    return Target(backend, typed(name, str, "a target's name"), typed(needs, dict, "needs"))


def unmet(target: Target, device: str) -> str | None:
    """Why the device, which is of the target's back end, cannot run it."""
    if target.backend == "cpu":
        return _unmet_by_processor(target)
    from tunewright.runtime.devices import backend_for

    try:
        backend = backend_for(device)
        if backend.memory() is None:
            return "it has no code that can be stored"
        return (_unmet_by_adapter if target.backend == "webgpu" else _unmet_by_gpu)(target, backend)
    except DeviceError as problem:
        return str(problem)


def merit(target: Target) -> float:
    """Among those of one back end that can run here, the greatest is best."""
    if target.backend in ("cuda", "hip"):
        return int(target.name.removeprefix("sm_").removeprefix("gfx"), 16)
    return len(target.needs.get("features", target.needs))


def is_allowed(target: Target) -> bool:
    """The setting `cpu_target` holds the CPU to that target and the lesser ones."""
    forced = settings.current().cpu_target
    return (
        target.backend != "cpu"
        or forced not in TARGETS
        or (set(target.needs["features"]) <= set(_FEATURES[forced]))
    )


def _unmet_by_processor(target: Target) -> str | None:
    needs, here = target.needs, (host_architecture(), system.NAME)
    if (needs["architecture"], needs["system"]) != here:
        built = f"{needs['architecture']} on {needs['system']}"
        return f"it is for another processor or system: {built}, and this is {' on '.join(here)}"
    missing = [name for name in needs["features"] if not _has_feature(name)]
    return f"this processor lacks {', '.join(missing)}" if missing else None


def _has_feature(name: str) -> bool:
    """NumPy has already asked the processor and the system. Its older releases know fewer names."""
    known = _multiarray_umath.__cpu_features__.get(_NUMPY_NAMES.get(name, name.upper()))
    if known is not None:
        return bool(known)
    from llvmlite import binding

    return bool(binding.get_host_cpu_features().get(name))


def _unmet_by_adapter(target: Target, backend: Any) -> str | None:
    def is_met(name: str, need: Any) -> bool:
        offer = vars(backend.capabilities).get(name)
        is_ordered = name not in _MUST_EQUAL and type(offer) is type(need) and offer is not None
        return bool(offer >= need if is_ordered else offer == need)

    odd = [name for name, need in target.needs.items() if not is_met(name, need)]
    return f"this adapter differs in {', '.join(odd)}" if odd else None


def _unmet_by_gpu(target: Target, backend: Backend) -> str | None:
    from tunewright.backends.triton.targets import named_target

    platform: Any = target.backend
    needed, present = (named_target(platform, name) for name in (target.name, backend.target))
    is_older = merit(target._replace(name=present.name)) < merit(target)
    is_lesser = present.shared_memory < needed.shared_memory
    if is_older or is_lesser or present.warp_size != needed.warp_size:
        return f"this GPU is {present.name}"
    return None
