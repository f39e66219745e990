"""Keeps tests apart from the user's cache and settings.

Tuning is off unless a test asks for it with `tw.settings(tune=...)`. The defaults are set in the
environment, so that child processes have them too.
"""

import os
import shutil
import tempfile

import pytest

from tunewright.support import settings


def pytest_configure(config):
    cache = tempfile.mkdtemp(prefix="tunewright-tests-")
    patch = pytest.MonkeyPatch()
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    config.add_cleanup(patch.undo)
    for variable in [name for name in os.environ if name.startswith("TUNEWRIGHT_")]:
        patch.delenv(variable)
    patch.setenv("TUNEWRIGHT_CACHE_DIR", cache)
    patch.setenv("TUNEWRIGHT_TUNE", "off")
    settings.reload()
    # A silent fallback would let a test compare NumPy with itself.
    config.addinivalue_line("filterwarnings", "error::tunewright.support.errors.FallbackWarning")


@pytest.fixture
def empty_cache(tmp_path):
    """A cache folder for this test alone."""
    folder = tmp_path / "cache"
    with settings.override(cache_dir=folder):
        yield folder
