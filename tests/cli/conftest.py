import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def cli(tmp_path):
    """Runs the command in a process of its own, in an empty folder with an empty cache."""

    def run(*arguments, **env):
        env = {"TUNEWRIGHT_CACHE_DIR": str(tmp_path / "cache"), "COLUMNS": "200", **env}
        inherited = {k: v for k, v in os.environ.items() if k not in ("FORCE_COLOR", "NO_COLOR")}
        return subprocess.run(
            [sys.executable, "-m", "tunewright", *map(str, arguments)],
            cwd=tmp_path,
            env=inherited | env,
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run


@pytest.fixture
def script(tmp_path):
    def write(source, name="job.py"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return name

    return write
