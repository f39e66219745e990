"""Runs the conformance tests of one device, and counts what became of them."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tunewright.support.system import usable_cores

_ROOT = Path(__file__).resolve().parents[2]
_TESTS = (
    "tests/backends/test_workloads.py",
    "tests/backends/test_conformance.py",
    "tests/language/conformance",
    "tests/megakernel/gpu/test_tasks.py",
    "tests/megakernel/gpu/test_once.py",
    "tests/megakernel/gpu/test_inlining.py",
)
_FEW_TESTS = ("tests/language/conformance/test_ops.py::test_products",)
_MOST_PROCESSES = 16
_SECONDS_TO_STOP = 10


def run(
    device: str, tiny: bool, seconds: float, folder: Path, environment: Mapping[str, str]
) -> dict[str, Any]:
    if not find_spec("pytest"):
        return {"failure": "it needs pytest: pip install pytest pytest-xdist"}
    record, log = folder / "conformance.xml", folder / "conformance.log"
    command = [sys.executable, "-m", "pytest", *(_FEW_TESTS if tiny else _TESTS), "-k", device]
    command += ["--quiet", "--tb=short", f"--junitxml={record}", "-p", "no:cacheprovider"]
    if find_spec("xdist") and not tiny:
        command += ["--numprocesses", str(min(usable_cores(), _MOST_PROCESSES))]
    # A missing device must fail: the tests would otherwise skip, or fall back on the interpreter.
    variables = {"TRITON_INTERPRET": "0", **os.environ, **environment, "CI": "true"}
    status = _run_for(seconds, command, variables, log)
    outcome = _counts(record) if record.exists() else {}
    if status is None:
        outcome["failure"] = f"it was stopped after {seconds:.0f} s"
    elif failed := outcome.get("failed"):
        outcome["failure"] = f"{len(failed)} tests failed; the first: {next(iter(failed.values()))}"
    elif status:
        outcome["failure"] = f"pytest ended with status {status}\n{log.read_text()[-2000:]}"
    return outcome


def _run_for(
    seconds: float, command: list[str], variables: Mapping[str, str], log: Path
) -> int | None:
    """The exit status, or None if the time ran out."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=_ROOT, env=variables, stdout=output, stderr=output, process_group=0
        )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)  # pytest then records the tests that have run.
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_STOP)
        return None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _counts(record: Path) -> dict[str, Any]:
    passed, skipped, failed = 0, 0, {}
    for case in ElementTree.parse(record).iterfind(".//testcase[@name]"):
        if problems := [*case.findall("failure"), *case.findall("error")]:
            name = f"{case.get('classname')}::{case.get('name')}"
            failed[name] = problems[0].get("message", "")[:1000]
        elif case.find("skipped") is not None:
            skipped += 1
        else:
            passed += 1
    return {"passed": passed, "skipped": skipped, "failed": failed}
