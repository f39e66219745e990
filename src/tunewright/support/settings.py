"""The settings in force: `override` beats the environment, which beats the nearest file."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tunewright.support.forks import after_fork
from tunewright.support.settings_sources import parse_all, read_sources
from tunewright.support.watch import ItemWatch

TuneMode = Literal["auto", "explore", "cache-only", "off"]


class Settings(NamedTuple):
    """`None` leaves the choice to Tunewright."""

    cache_dir: Path | None = None
    tune: TuneMode = "auto"
    threads: int | None = None
    log: Literal["off", "basic", "full"] = "off"
    cpu_target: Literal["sse", "avx2", "avx512", "neon"] | None = None
    blas: bool = True
    tf32: bool = False
    budget: float = 2.0
    dump_ir: bool = False
    compare_all: bool = False
    bundle: Path | None = None


_KEY = "settings"
_in_force: dict[str, Settings] = {}  # A dict, so that native code can watch it.
_interned: dict[Settings, Settings] = {}
_from_sources: dict[str, Any] = {}
_overrides: dict[object, dict[str, Any]] = {}  # Oldest first.
_lock = threading.RLock()


def current() -> Settings:
    """The settings in force. Equal settings are the same object."""
    try:
        return _in_force[_KEY]
    except KeyError:
        return reload()


def watch() -> ItemWatch:
    """A watch that holds whenever the settings in force equal today's."""
    return ItemWatch(_in_force, _KEY, current())


def reload() -> Settings:
    """Read the environment and the settings file, which otherwise happens at first use only."""
    values = read_sources()
    with _lock:
        _from_sources.clear()
        _from_sources.update(values)
        return _publish()


@contextmanager
def override(**changes: object) -> Iterator[Settings]:
    """Change settings for the whole process until the block ends.

    Blocks may nest, or overlap in different threads: the newest open block wins, and leaving a
    block withdraws its own changes only.
    """
    parsed = parse_all(changes, "tw.settings")
    current()
    token = object()
    try:
        with _lock:
            _overrides[token] = parsed
            settings = _publish()
        yield settings
    finally:
        with _lock:
            _overrides.pop(token, None)
            _publish()


def _publish() -> Settings:
    values = dict(_from_sources)
    for changes in _overrides.values():
        values.update(changes)
    settings = Settings(**values)
    settings = _in_force[_KEY] = _interned.setdefault(settings, settings)
    return settings


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


after_fork(_renew_lock)


def checked_budget(seconds: object) -> float:
    """A budget given as an argument, held to the same rules as the setting."""
    budget: float = parse_all({"budget": seconds}, "the call")["budget"]
    return budget
