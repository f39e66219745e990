"""Turns the calls that a script makes into jobs, which any machine can tune."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import cloudpickle
import numpy as np

from tunewright.backends.arrays import DeviceArray, address_of
from tunewright.runtime import pickling
from tunewright.runtime.residence.placement import to_device
from tunewright.support import settings
from tunewright.tuning.autotune.environment import is_library_file
from tunewright.tuning.autotune.function import Autotuned
from tunewright.tuning.offers import Offer

_SHAPE_RECORDS = ("threads", "cpu_target", "blas", "tf32")
"""Those that are set here go with a job. For the others, each worker has its own."""


class Setup(NamedTuple):
    """What decides a job's environment, besides the worker and its own settings."""

    backend: str
    is_autotuned: bool
    settings: tuple[tuple[str, object], ...]


class Job(NamedTuple):
    """The call waits in `file`, since a script's arguments may not all fit in memory at once."""

    function: str
    signature: str
    setup: Setup
    budget: float
    file: Path
    problem: str | None = None
    """Why it cannot be sent."""


class Collector:
    """Modules under `home` go with each job, as workers are not expected to have them."""

    def __init__(self, spool: Path, home: Path) -> None:
        self._spool, self._home = spool, home
        self._jobs: dict[Hashable, Job] = {}
        self._lock, self._process = threading.RLock(), os.getpid()

    @property
    def jobs(self) -> list[Job]:
        with self._lock:
            return list(self._jobs.values())

    def take(self, offer: Offer) -> None:
        if os.getpid() != self._process:  # A forked child would write over the parent's files.
            return
        now, usual = settings.current()._asdict(), settings.Settings()._asdict()
        changed = tuple((name, now[name]) for name in _SHAPE_RECORDS if now[name] != usual[name])
        setup = Setup(offer.backend, isinstance(offer.function, Autotuned), changed)
        with self._lock:
            if (offer.key, setup) in self._jobs:
                return
            name = getattr(offer.function, "__name__", repr(offer.function))
            file = self._spool / str(len(self._jobs))
            job = Job(name, offer.signature, setup, now["budget"], file)
            self._jobs[offer.key, setup] = job._replace(problem=self._write(offer, file))

    def _write(self, offer: Offer, path: Path) -> str | None:
        """Gives the reason, if the call cannot be sent."""
        args, kwargs = tuple(offer.args), dict(offer.kwargs)
        if "budget" in kwargs:
            return "tuning has a `budget` of its own; pass the function's by position"
        try:
            with _by_value(self._home), open(path, "wb") as file:
                call = offer.function, args, kwargs, pickling.sources_of([args, kwargs])
                _Pickler(file).dump(call)
        except Exception as problem:  # The user's own objects decide what is raised.
            return f"it cannot be pickled: {problem}"
        return None


def unpacked(data: bytes) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The function and the arguments in a job's file."""
    function, args, kwargs, sources = pickle.loads(data)
    pickling.receive(sources)
    return function, args, kwargs


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._views: dict[Hashable, Any] = {}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            # A kernel that gets one view under two names is compiled, and tuned, for that.
            place = address_of(value), value.dtype, value.shape, value.strides
            if (first := self._views.setdefault(place, value)) is not value:
                return np.ndarray.view, (first,)
        if kind is np.ndarray and not value.dtype.hasobject and not value.flags.forc:
            # A record is for one layout, which NumPy's own pickles lose.
            distinct = value[tuple(slice(None if step else 1) for step in value.strides)]
            return _laid_out, (distinct.copy(), value.shape, value.strides)
        if kind is DeviceArray:
            return to_device, (np.asarray(value), value.memory.device)
        if kind is Autotuned:
            return Autotuned, (value._recipe,)
        return super().reducer_override(value)


def _laid_out(distinct: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    reaches = [(extent - 1) * step for extent, step in zip(shape, strides, strict=True)]
    memory = np.zeros(sum(map(abs, reaches)) + distinct.itemsize, np.uint8)
    start = -sum(reach for reach in reaches if reach < 0)
    np.ndarray(distinct.shape, distinct.dtype, memory, start, strides)[...] = distinct
    return np.ndarray(shape, distinct.dtype, memory, start, strides)


@contextmanager
def _by_value(home: Path) -> Iterator[None]:
    already = {"__main__", "__mp_main__", *cloudpickle.list_registry_pickle_by_value()}
    modules = list(sys.modules.items())
    own = [each for name, each in modules if name not in already and _lies_in(home, name, each)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def _lies_in(home: Path, name: str, module: object) -> bool:
    fields = vars(module) if type(module) is ModuleType else {}
    file = str(fields.get("__file__"))
    if fields.get("__name__") != name or name.partition(".")[0] == "tunewright":
        return False
    return file.endswith(".py") and not is_library_file(file) and Path(file).is_relative_to(home)
