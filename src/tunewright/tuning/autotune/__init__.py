"""`tw.autotune`: the tuner, for any Python callables. The rest is imported on first use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tunewright.tuning.autotune.function import Autotuned
    from tunewright.tuning.options import Sync

Function = Callable[..., Any]


def autotune(
    candidates: Mapping[str, Function] | Sequence[Function] | Function,
    reference: str | Function | None = None,
    name: str | None = None,
    *,
    key: str | Function | None = None,
    space: Mapping[str, Any] | None = None,
    inputs: Function | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
    priority: Mapping[str, float | Callable[[Any], float]] | None = None,
    isolate: bool = False,
    timeout: float | None = None,
    warmup: int | None = None,
    samples: int | None = None,
    sync: Sync | None = None,
) -> Autotuned:
    """A function that runs the fastest of `candidates` that matches `reference`.

    `candidates` is a dict of callables, a list of them, one function (a pipeline), or an
    initialiser that takes nothing, or only `device`, and returns a dict or list.
    `reference` is a candidate's name or any callable; by default, the first candidate.
    `name` is what records are stored under.
    `key` is "coarse", "medium", "fine" or "exact", or a function of the call's arguments.
    `space` maps keyword parameters to their values, with constraints under "where".
    `inputs` takes the call's arguments, and returns a tuple of positional ones to tune on.
    `priority` gives candidates, or `groups` of them, a number or a function of the key.
    Higher ones are tried first, and negative ones are skipped.
    `isolate` runs trials in a child process, each step for at most `timeout` seconds.
    `warmup`, `samples` and `sync` override how candidates are timed.
    """
    from tunewright.tuning.autotune.function import Autotuned
    from tunewright.tuning.autotune.recipe import Recipe
    from tunewright.tuning.options import Measuring

    measuring = Measuring(warmup, samples, sync, isolate, timeout)
    return Autotuned(
        Recipe(candidates, reference, name, key, space, inputs, groups, priority, measuring)
    )
