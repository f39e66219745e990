"""Keeps tests apart from the user's cache and settings.

Tuning is off unless a test asks for it with `tw.settings(tune=...)`. The defaults are set in the
environment, so that child processes have them too.

A test needs a GPU device if it has the marker `gpu("cuda")`, has the device's name as its parameter
`device` or `backend`, or lies in that back end's folder. Without the device it is skipped, but
under `CI=true` it fails.
"""

import os
import shutil
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.harnesses.assembling import assemble_too
from tunewright.runtime.devices import backend_for
from tunewright.support import settings
from tunewright.support.errors import DeviceError

EXTRAS = {"cuda": ("torch", "triton"), "webgpu": ("wgpu",)}
FOLDERS = {"cuda": "backends/triton", "webgpu": "backends/webgpu"}
GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd")


def pytest_configure(config):
    folder = tempfile.mkdtemp(prefix="tunewright-tests-")
    patch = pytest.MonkeyPatch()
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    config.add_cleanup(patch.undo)
    for variable in [name for name in os.environ if name.startswith("TUNEWRIGHT_")]:
        patch.delenv(variable)
    patch.setenv("TUNEWRIGHT_CACHE_DIR", folder)
    patch.setenv("TUNEWRIGHT_TUNE", "off")
    if "TRITON_INTERPRET" not in os.environ and not any(map(os.path.exists, GPU_DRIVERS)):
        patch.setenv("TRITON_INTERPRET", "1")
    settings.reload()
    assemble_too(patch.setattr)
    # A silent fallback would let a test compare NumPy with itself.
    config.addinivalue_line("filterwarnings", "error::tunewright.support.errors.FallbackWarning")


def _devices_of_folder(path):
    tests = Path(__file__).parent
    return [device for device, folder in FOLDERS.items() if path.is_relative_to(tests / folder)]


def _missing_extra(device):
    if missing := [package for package in EXTRAS[device] if not find_spec(package)]:
        return f"{device} needs {' and '.join(missing)}: pip install 'tunewright[{device}]'"
    return None


@cache
def _missing_device(device):
    try:
        backend_for(device).memory()
    except DeviceError as error:
        return str(error)
    return None


def _stop_for(reason):
    if reason and os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    if reason:
        pytest.skip(reason, allow_module_level=True)


class _BackendModule(pytest.Module):
    """Its imports may need an extra."""

    def collect(self):
        for device in _devices_of_folder(self.path):
            _stop_for(_missing_extra(device))
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return _BackendModule.from_parent(parent, path=module_path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        named = [
            device for device in EXTRAS if device in map(parameters.get, ["device", "backend"])
        ]
        if devices := named + _devices_of_folder(item.path):
            item.add_marker(pytest.mark.gpu(*devices))


def pytest_runtest_setup(item):
    for marker in item.iter_markers("gpu"):
        for device in marker.args:
            _stop_for(_missing_extra(device) or _missing_device(device))


@pytest.fixture
def empty_cache(tmp_path):
    """A cache folder for this test alone."""
    folder = tmp_path / "cache"
    with settings.override(cache_dir=folder):
        yield folder


@pytest.fixture
def card(monkeypatch):
    """The memory of a stand-in for a GPU, whose name is `card`."""
    from tests.stand_in import plug_in

    return plug_in(monkeypatch, "card")
