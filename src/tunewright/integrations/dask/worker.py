"""What runs on a worker."""

from __future__ import annotations

import os
import tempfile
import threading
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock

from tunewright.integrations.dask.jobs import Setup, unpacked
from tunewright.runtime.devices import backend_for
from tunewright.runtime.measuring import launch_tuning
from tunewright.support import settings
from tunewright.support.errors import DeviceError
from tunewright.support.privacy import exposed_place, make_private_folder
from tunewright.tuning import TuningRecord
from tunewright.tuning.autotune.environment import environment_of
from tunewright.tuning.records import archive

_in_this_process = threading.Lock()


class Tuned(NamedTuple):
    """`record` is what `.tune()` gave, and `stored` all that it added to the store."""

    record: TuningRecord
    stored: list[TuningRecord]


def environments(setups: Sequence[Setup]) -> dict[Setup, str]:
    """The environment of the records that this worker would make, for each setup it can serve."""
    found = {}
    with _host_to_itself():  # Settings are the whole process's, so no job may be running.
        for setup in setups:
            with settings.override(**dict(setup.settings)), suppress(DeviceError):
                found[setup] = _environment(setup)
    return found


def tune(call: bytes, setup: Setup, budget: float, known: Sequence[TuningRecord]) -> Tuned:
    """It starts from the `known` records alone, whatever the worker's own cache holds."""
    with _host_to_itself(), tempfile.TemporaryDirectory(prefix="tunewright-") as folder:
        alone = {"cache_dir": folder, "bundle": None, "tune": "cache-only", "budget": budget}
        with settings.override(**dict(setup.settings), **alone):
            for each in known:
                archive.save(each)
            before = archive.all_records()
            function, args, kwargs = unpacked(call)
            record = function.tune(*args, **kwargs)
            return Tuned(record, [each for each in archive.all_records() if each not in before])


def _environment(setup: Setup) -> str:
    if setup.is_autotuned:
        return environment_of(setup.backend)
    backend = backend_for(setup.backend)
    backend.memory()  # It fails if the device is absent.
    return launch_tuning.environment(backend)


def _host_to_itself() -> AbstractContextManager[object]:
    """Also against another command's jobs. The lock ends with a process that is killed."""
    user = os.getuid() if hasattr(os, "getuid") else ""
    folder = Path(tempfile.gettempdir(), f"tunewright-trials-{user}")
    with suppress(OSError):
        if not exposed_place(folder):
            make_private_folder(folder)
            if not exposed_place(folder):
                return filelock.FileLock(folder / "lock")
    problem = f"{folder} is not a private folder, so other workers on this host may disturb timings"
    warnings.warn(problem, RuntimeWarning, stacklevel=2)
    return _in_this_process
