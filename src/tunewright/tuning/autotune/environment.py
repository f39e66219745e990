"""What timings depend on besides the code: hardware, driver, threads and library versions."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from tunewright.support import system
from tunewright.support.digest import digest

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep


def environment_of(device: str, tensor_threads: int | None = None) -> str:
    """`tensor_threads` is PyTorch's limit, for a call that has CPU tensors."""
    facts = [system.processor_name(), f"{system.thread_count()} threads"]
    facts += [f"{name}={os.environ[name]}" for name in _THREAD_VARIABLES if name in os.environ]
    facts += [f"Python {sys.version.split()[0]}", f"NumPy {np.__version__}"]
    facts += [f"{tensor_threads} threads in PyTorch"] if tensor_threads else []
    return "; ".join([*facts, *_accelerator(device)])


@cache
def _accelerator(device: str) -> list[str]:
    """Asks only a library that is loaded already: the one that made the arguments."""
    kind, _, number = device.partition(":")
    if kind not in ("cuda", "hip"):
        return []
    facts, index = [], int(number or 0)
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        facts.append(str(torch.cuda.get_device_name(index)))
    elif cupy := sys.modules.get("cupy"):
        facts.append(cupy.cuda.runtime.getDeviceProperties(index)["name"].decode())
    elif jax := sys.modules.get("jax"):
        facts += [each.device_kind for each in jax.devices()[index : index + 1]]
    return facts + system.gpu_driver_versions()


def is_library_file(path: str) -> bool:
    return path.startswith(_STANDARD_FOLDER) or "site-packages" in path or "dist-packages" in path


def library_version(module_name: object) -> str | None:
    """The version that stands for a module's code; None for the user's own Python."""
    name = module_name if isinstance(module_name, str) else "builtins"
    top = name.partition(".")[0]
    path = getattr(sys.modules.get(name) or sys.modules.get(top), "__file__", None)
    if top in sys.stdlib_module_names and (path is None or is_library_file(path)):
        return "standard"
    if top == "__main__" or path is None:
        return None
    if top == "tunewright" or is_library_file(path):
        declared = vars(sys.modules[top]).get("__version__") if top in sys.modules else None
        return str(declared or _file_digest(path) + installed_version(top))
    return None if path.endswith((".py", ".pyc")) else _file_digest(path)


@cache
def installed_version(package: str) -> str:
    """Read from the names of metadata folders, as importing `importlib.metadata` is slow."""
    prefix, found = f"{package.lower()}-", []
    for folder in filter(is_library_file, sys.path):
        with suppress(OSError):
            found += [name for name in os.listdir(folder) if name.lower().startswith(prefix)]
    return " ".join(sorted(found))


@cache
def _file_digest(path: str) -> str:
    try:
        return digest(Path(path).read_bytes())
    except OSError:
        return ""
