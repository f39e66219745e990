"""Runs the CPU's tests for targets and systems that this x86-64 Linux machine is not.

python scripts/run_targets.py                   # a fixed sample for each
python scripts/run_targets.py --whole aarch64   # all the tests for one
"""

from __future__ import annotations

import argparse
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from aarch64_python import EMULATOR, PROJECT, set_up

from tunewright.support.system import usable_cores

CONFORMANCE = ("tests/backends/test_conformance.py", "tests/language/conformance")
CALLS = (
    "tests/graph/test_jit.py",
    "tests/artifacts/test_functions.py",
    "tests/artifacts/test_kernels.py",
)
NATIVE = (
    "tests/backends/cpu/native",
    "tests/runtime/tasks",
    "tests/runtime/test_dispatch.py",
    "tests/megakernel/test_host.py",
    "tests/megakernel/test_calls.py",
    "tests/megakernel/io",
)
INSTRUCTIONS = (
    "tests/backends/cpu/emit",
    "tests/backends/cpu/math",
    "tests/artifacts/test_targets.py",
)


class Run(NamedTuple):
    one_in: int
    """The sample's share of the tests."""
    arguments: tuple[str, ...]
    without: tuple[str, ...] = ()
    """Parts of tests' names."""


_NOT_EMULATED = (
    "test_team.py",  # It needs PyTorch.
    "test_children_forked",  # QEMU aborts when the child of a process with threads starts one.
)
RUNS = {
    "aarch64": Run(24, (*CONFORMANCE, *CALLS, *NATIVE, *INSTRUCTIONS), _NOT_EMULATED),
    "sse": Run(4, ("--cpu-target=sse", *CONFORMANCE), ("cpu-avx",)),
    "avx2": Run(
        4, ("--cpu-target=avx2", "--also-compile=avx512", *CONFORMANCE), ("cpu-sse", "cpu-avx512")
    ),
    "macos": Run(12, ("--like=darwin", *CONFORMANCE, *CALLS, *NATIVE)),
    "windows": Run(12, ("--like=win32", *CONFORMANCE, *CALLS)),
}
_TOO_LONG_FOR_A_SAMPLE = ("test_every_candidate",)


def passes(name: str, whole: bool) -> bool:
    run = RUNS[name]
    python = set_up(PROJECT / "build/aarch64") if name == "aarch64" else sys.executable
    command = [str(python), "-m", "pytest", "-q", "--tb=short"]
    command += ["-p", "tests.platforms.plugin", "-p", "no:cacheprovider", "-m", "not gpu"]
    without = ("interpreter", *run.without, *(() if whole else _TOO_LONG_FOR_A_SAMPLE))
    command += ["-k", " and ".join(f"not {part}" for part in without)]
    command += [f"--one-in={1 if whole else run.one_in}", *run.arguments]
    done = subprocess.run(command, cwd=PROJECT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    print(f"== {name}\n{done.stdout.decode(errors='replace')}", flush=True)
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="name", help=f"any of: {', '.join(RUNS)}")
    parser.add_argument("--whole", action="store_true", help="all the tests, not a sample")
    options = parser.parse_args()
    names = list(dict.fromkeys(options.names or RUNS))
    if unknown := [name for name in names if name not in RUNS]:
        parser.error(f"there is no target {unknown[0]!r}; choose from: {', '.join(RUNS)}")
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("This needs x86-64 Linux. Elsewhere, `make test` tests the machine itself.")
    if "aarch64" in names and not shutil.which(EMULATOR[0]):
        sys.exit(f"{EMULATOR[0]} is missing: apt-get install qemu-user")
    with ThreadPoolExecutor(usable_cores()) as pool:
        verdicts = list(pool.map(lambda name: passes(name, options.whole), names))
    if failed := [name for name, passed in zip(names, verdicts, strict=True) if not passed]:
        sys.exit(f"failed for: {', '.join(failed)}")


if __name__ == "__main__":
    main()
