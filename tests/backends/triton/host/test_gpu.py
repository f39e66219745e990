import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tunewright.backends.triton import host


@pytest.mark.skipif(not host.interpreting(), reason="the stand-in would clash with the real driver")
def test_what_reaches_the_driver():
    if not shutil.which("cc") and os.environ.get("CI") != "true":
        pytest.skip("Triton's launcher needs a C compiler")
    checks = Path(__file__).parent / "stand_in" / "checks.py"
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", "-pno:cacheprovider", checks]
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
