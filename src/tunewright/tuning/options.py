"""How candidates are measured. Whatever is left at None is chosen to suit the call."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Literal, NamedTuple, Self, get_args

from tunewright.support.errors import ConfigError

Sync = Literal["none", "device", "stream", "event"]


class _Fields(NamedTuple):
    warmup: int | None
    samples: int | None
    sync: Sync | None
    isolate: bool
    timeout: float | None
    seed: int


class Measuring(_Fields):
    """The budget comes before all of these.

    `warmup` is the number of untimed calls between a candidate's checked run and its first sample;
    by default one comes before each sample of a short call.
    `samples` is how many each finalist gets, and the most that any candidate's median rests on.
    `sync` is how to wait for a GPU: "device" by default if an argument is on one, else "none".
    `isolate` runs trials in a child process, where `timeout` is the seconds that one step may take.
    `seed` fixes the random choices of a guided search.
    """

    __slots__ = ()

    def __new__(
        cls,
        warmup: int | None = None,
        samples: int | None = None,
        sync: Sync | None = None,
        isolate: bool = False,
        timeout: float | None = None,
        seed: int = 0,
    ) -> Self:
        if sync is not None and sync not in get_args(Sync):
            choices = ", ".join(map(repr, get_args(Sync)))
            raise ConfigError(f"sync must be one of {choices}, not {sync!r}")
        if not isinstance(isolate, bool):
            raise ConfigError(f"isolate must be True or False, not {isolate!r}")
        return super().__new__(
            cls,
            None if warmup is None else _count("warmup", warmup, 0),
            None if samples is None else _count("samples", samples, 1),
            sync,
            isolate,
            None if timeout is None else _timeout(timeout, isolate),
            _count("seed", seed, 0),
        )


def _count(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ConfigError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def _timeout(value: object, isolate: bool) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ConfigError(f"timeout must be a number of seconds above zero, not {value!r}")
    if not isolate:
        raise ConfigError("timeout needs isolate=True: only a child process can be stopped")
    return float(value)


DEFAULT_MEASURING = Measuring()
