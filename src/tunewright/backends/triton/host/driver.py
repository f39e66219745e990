"""Finds the GPUs, imports PyTorch and Triton when they are needed, and explains their failures."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
from typing import Any

from tunewright.support.errors import DeviceError

INSTALL = 'pip install "tunewright[cuda]"'
FORKED = (
    "a process that was forked after the GPU was used cannot use it; "
    "start processes with multiprocessing's 'spawn' or 'forkserver' method"
)
_VENDORS = {"cuda": "NVIDIA", "hip": "AMD"}
_BUILDS = {"cuda": "CUDA", "hip": "ROCm"}
# After any of these the driver refuses all further work from the process.
_FATAL = (
    "illegal",
    "misaligned address",
    "launch failure",
    "launch timed out",
    "device-side assert",
    "ecc error",
    "context is destroyed",
    "fallen off",
    "unknown error",
)


def interpreting() -> bool:
    """Whether Triton's interpreter stands in for the GPU."""
    return os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y")


def require(name: str) -> Any:
    """A module of the `cuda` extra."""
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as problem:
        raise DeviceError(f"{name} cannot be imported ({problem}); run: {INSTALL}") from problem


def imported_to_interpret() -> bool:
    """Triton's own library is either interpreted or compiled, for good, from its import on."""
    return not isinstance(require("triton.language").zeros, require("triton").JITFunction)


def _has_driver(platform: str) -> bool:
    if platform == "hip":
        return os.path.exists("/dev/kfd")
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def device_count(platform: str) -> int:
    """At least 1, or DeviceError says why not. Without a driver nothing is imported."""
    vendor = _VENDORS[platform]
    if not (interpreting() or _has_driver(platform)):
        raise DeviceError(f"the device {platform!r} needs {vendor}'s driver, and none is installed")
    for name in ("torch", "triton"):
        if importlib.util.find_spec(name) is None:
            raise DeviceError(f"the device {platform!r} needs {name}; run: {INSTALL}")
    if interpreting():
        return 1
    torch = require("torch")
    if getattr(torch.version, platform) is None:
        raise DeviceError(
            f"the device {platform!r} needs a {_BUILDS[platform]} build of PyTorch, "
            f"and version {torch.__version__} is not one"
        )
    if count := int(torch.cuda.device_count()):
        return count
    raise DeviceError(f"{vendor}'s driver is installed, but offers no GPU to this process")


def failure(device: str, doing: str, problem: BaseException) -> DeviceError:
    """What to raise for an error of PyTorch, of Triton's launcher or of the driver."""
    cause = (str(problem).strip() or type(problem).__name__).splitlines()[0]
    words = cause.lower()
    if "forked subprocess" in words:
        return DeviceError(FORKED)
    if "out of memory" in words or "allocate memory" in words:
        return DeviceError(f"{device} is out of memory while {doing}: {cause}")
    if any(sign in words for sign in _FATAL):
        return DeviceError(f"{device} is lost to this process, as found while {doing}: {cause}")
    return DeviceError(f"{device} failed while {doing}: {cause}")
