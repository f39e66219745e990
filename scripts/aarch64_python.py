"""Unpacks a Python for AArch64 Linux into a folder, to be run by qemu-user. It needs no root.

The interpreter comes from this system's own apt sources, and the packages from pip, at the
versions that are installed here. Tunewright itself is the one in this clone.
"""

from __future__ import annotations

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
# It has only ARMv8.0, so code that needs more than the target promises ends with SIGILL.
EMULATOR = ("qemu-aarch64", "-cpu", "cortex-a72")
_FOR_TESTS = ("hypothesis", "mpmath", "pytest")
_WHEELS = ("manylinux_2_28_aarch64", "manylinux2014_aarch64")


def set_up(folder: Path) -> Path:
    """Gives a program that stands for that Python, also as its own `sys.executable`."""
    python, stamp = folder / "bin/python", folder / "installed"
    requirements = _requirements()
    wanted = "\n".join([str(folder), *requirements])
    if stamp.exists() and stamp.read_text() == wanted:
        return python
    shutil.rmtree(folder, ignore_errors=True)
    root = folder / "root"
    _unpack_debian_packages(folder / "apt", root)
    interpreter = (root / "usr/bin/python3").resolve()
    _install(requirements, folder / "lib" / interpreter.name / "site-packages", interpreter.name)
    (folder / "pyvenv.cfg").write_text(f"home = {interpreter.parent}\n")
    python.parent.mkdir()
    emulator = shlex.join([*EMULATOR, "-L", str(root)])
    python.write_text(f'#!/bin/sh\nexec {emulator} -0 "$0" {shlex.quote(str(interpreter))} "$@"\n')
    python.chmod(0o755)
    # Where the two versions agree, this spares the emulator much work.
    library = root / "usr/lib" / interpreter.name
    subprocess.run([sys.executable, "-m", "compileall", "-qq", library], check=False)
    stamp.write_text(wanted)
    return python


def _requirements() -> list[str]:
    needs = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = [*(re.split(r"[^\w.-]", each)[0] for each in needs), *_FOR_TESTS]
    return [f"{name}=={metadata.version(name)}" for name in names]


def _unpack_debian_packages(state: Path, root: Path) -> None:
    """With lists and a status file of its own, apt leaves the system as it is."""
    for name in ("lists", "archives"):
        (state / name / "partial").mkdir(parents=True)
    (state / "status").touch()
    options = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State::Lists": state / "lists",
        "Dir::State::Status": state / "status",
        "Dir::Cache": state,
        "Debug::NoLocking": "true",
    }
    apt = ["apt-get", "-qq", *(f"--option={key}={value}" for key, value in options.items())]
    subprocess.run([*apt, "update"], check=False)  # Some sources may have nothing for arm64.
    download = ["install", "--download-only", "--no-install-recommends", "python3", "libstdc++6"]
    if subprocess.run([*apt, *download], check=False).returncode:
        sys.exit("apt finds no Python for arm64. On Ubuntu, add the ports archive to its sources.")
    root.mkdir()
    for package in (state / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    if not (root / "lib").exists():  # Newer releases keep everything under /usr.
        (root / "lib").symlink_to("usr/lib")
    shutil.rmtree(state)


def _install(requirements: list[str], site: Path, python_name: str) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
    pip += ["--only-binary=:all:", *(f"--platform={each}" for each in _WHEELS)]
    pip += [f"--python-version={python_name.removeprefix('python')}", f"--target={site}"]
    subprocess.run([*pip, *requirements], check=True)
    (site / "tunewright.pth").write_text(f"{PROJECT / 'src'}\n")
    ours = metadata.distribution("tunewright")
    record = site / f"tunewright-{ours.version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(ours.read_text("METADATA") or "", "utf-8")
