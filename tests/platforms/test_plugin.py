"""An option that did nothing would leave each run green, on the wrong target."""

import subprocess
import sys
from pathlib import Path

import pytest

from tunewright.backends.cpu.targets import runnable_targets

PROBE = """
import numpy as np
import tunewright as tw
from tunewright.backends.cpu.llvm import toolchain
from tunewright.support import system

def test_probe(monkeypatch):
    seen, real = [], toolchain.compile_object

    def noting(text, target, **options):
        seen.extend([target.name] * ("@tunewright_" in text))
        return real(text, target, **options)

    monkeypatch.setattr(toolchain, "compile_object", noting)
    assert tw.jit(lambda x: x + 1)(np.ones(9)).sum() == 18
    assert seen == [LEAST, "avx512"]
    assert system.NAME == "win32" and not system.c_symbol("malloc")
"""


@pytest.mark.slow
def test_each_option_takes_effect(tmp_path):
    least = runnable_targets()[-1].name
    (tmp_path / "test_probe.py").write_text(f"LEAST = {least!r}{PROBE}")
    command = [sys.executable, "-m", "pytest", "-p", "tests.platforms.plugin"]
    command += [f"--cpu-target={least}", "--also-compile=avx512", "--like=win32"]
    # The suite's own conftest clears the settings, and the option must outlast that.
    command += ["-k", "test_probe", str(tmp_path / "test_probe.py"), __file__]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
