"""What a suite hands back, and the JSON file that keeps it with a description of the machine."""

from __future__ import annotations

import json
import os
import platform
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from tunewright.support import system

_FORMAT_VERSION = 1
_PACKAGES = (
    "tunewright",
    "llvmlite",
    "numpy",
    "torch",
    "jax",
    "numba",
    "warp-lang",
    "triton",
    "wgpu",
)


@dataclass(frozen=True)
class SuiteResult:
    markdown: str
    data: dict[str, Any]
    ok: bool  # False when Tunewright failed or was wrong. A peer's failure is only a note.


def machine() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return {
        "processor": system.processor_name(),
        "cores": system.usable_cores(),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": versions,
        "forced_blas": os.environ.get("OPENBLAS_CORETYPE"),
    }


def describe_machine() -> str:
    facts = machine()
    versions = ", ".join(f"{name} {version}" for name, version in facts["versions"].items())
    text = f"{facts['processor']}, {facts['cores']} cores, {facts['system']}; {versions}."
    if forced := facts["forced_blas"]:
        text += f" OPENBLAS_CORETYPE holds OpenBLAS to {forced}, which may slow the peers."
    return text


def save(suite: str, result: SuiteResult, folder: Path, now: datetime | None = None) -> Path:
    """The file is named by the time, so saving again with the same time replaces it."""
    now = now or datetime.now(UTC)
    document = {
        "version": _FORMAT_VERSION,
        "suite": suite,
        "time": now.isoformat(timespec="seconds"),
        "machine": machine(),
        **result.data,
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{suite}-{now:%Y%m%d-%H%M%S}.json"
    path.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    return path
