"""Chooses, for each convolution in a graph, between Tunewright's kernels and PyTorch's own.

A rule chooses until tuning is due. Then each distinct convolution is raced, and the graph is cut
anew around those that PyTorch wins.
"""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from tunewright.integrations.pytorch.contests import PYTORCH, Contest
from tunewright.integrations.pytorch.nodes import Node, obstacle_to, set_obstacle
from tunewright.integrations.pytorch.options import Options
from tunewright.integrations.pytorch.rebuilding import rebuilt
from tunewright.runtime.measuring import usage
from tunewright.support import settings
from tunewright.support.errors import TuneError
from tunewright.tuning import TuningRecord

_CHOSEN = "its own kernel was chosen"


def with_races(name: str, module: Any, options: Options) -> Callable[[list[Any]], Any]:
    """As `rebuilt`. Whoever names a device or a strategy gets Tunewright's kernels."""
    contests: dict[Contest, list[Node]] = defaultdict(list)
    for node in module.graph.nodes if options.device is options.strategy is None else ():
        if node.target is torch.ops.aten.convolution.default and obstacle_to(node) is None:
            contests[Contest.of(node)].append(node)
    if not contests:
        return rebuilt(name, module, options)
    return _RacingGraph(name, module, options, contests)


class _RacingGraph:
    def __init__(
        self, name: str, module: Any, options: Options, contests: dict[Contest, list[Node]]
    ) -> None:
        self._boxed_call = True  # PyTorch's wrappers copy only what the instance has.
        self._contests, self._lock = contests, threading.Lock()
        self._records = {contest: contest.standing() for contest in contests}
        self._shown: list[TuningRecord] = []
        self._build = partial(rebuilt, name, module, options, self._shown)
        self._apply()
        self._run = self._build()
        self._seconds: float | None = None
        """How long it has run. The first call compiles, and does not count."""
        self._is_open = any(record.source == "declared" for record in self._records.values())

    def __call__(self, inputs: list[Any]) -> Any:
        if not self._is_open:
            return self._run(inputs)
        if self._is_due() and self._lock.acquire(blocking=False):
            try:
                self._race()
            finally:
                self._lock.release()
        started = time.perf_counter()
        results = self._run(inputs)
        elapsed = time.perf_counter() - started
        self._seconds = 0.0 if self._seconds is None else self._seconds + elapsed
        return results

    def _is_due(self) -> bool:
        mode = settings.current().tune
        has_run_long = (self._seconds or 0.0) >= usage.WORTH_TUNING
        return (mode == "explore" or (mode == "auto" and has_run_long)) and not usage.in_trial()

    def _race(self) -> None:
        before = [record.selected for record in self._records.values()]
        waiting = [each for each, record in self._records.items() if record.source == "declared"]
        for contest in waiting:
            with suppress(TuneError):  # The rule's choice stands.
                record = contest.raced()
                if record.winner:  # Otherwise someone else is racing it.
                    self._records[contest] = record
        self._apply()
        if before != [record.selected for record in self._records.values()]:
            self._run = self._build()
        self._is_open = False

    def _apply(self) -> None:
        self._shown[:] = self._records.values()
        for contest, record in self._records.items():
            for node in self._contests[contest]:
                set_obstacle(node, _CHOSEN if record.selected == PYTORCH else None)
