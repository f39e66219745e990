"""Small kernels as a megakernel's tasks, beside plain launches and a CUDA graph of those."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch

import tunewright as tw
from benchmarks.gpu.race import Runner, race
from benchmarks.gpu.workloads import TASKS
from benchmarks.harness.entries import WrongResult

_TINY_COUNT, _TINY_LENGTH = 3, 64


@tw.kernel
def step(x, out):
    for i in tw.tiles(len(out)):
        out[i] = x[i] + 1


def measure(name: str, device: str, tiny: bool, wait: Callable[[], None]) -> dict[str, Any]:
    chains, steps, length = TASKS[name]
    if tiny:
        chains, steps, length = min(chains, _TINY_COUNT), min(steps, _TINY_COUNT), _TINY_LENGTH

    def fresh() -> list[Any]:
        """Each contestant has arrays of its own. Each kernel reads what the last has written."""
        zeros = tw.to_device(np.zeros((steps + 1, chains, length), np.float32), device)
        return [[list(each) for each in zeros], zeros[-1]]

    def check(ends: Any) -> float:
        if not (np.asarray(ends) == steps).all():
            raise WrongResult(f"a chain did not count to {steps}")
        return 0.0

    modes = ("persistent", "once") if device == "cuda" else ("once",)
    with ExitStack() as stack, tw.settings(tune="off"):
        # Each call waits for its own work.
        runners = {"launches": Runner(partial(_launch, wait, *fresh()), lambda: None)}
        for mode in modes:
            ring = tw.Megakernel([step], slots=chains * steps, device=device, mode=mode)
            call = partial(_submit, stack.enter_context(ring), *fresh())
            runners[mode] = Runner(call, lambda: None)
        if device == "cuda" and torch.cuda.is_available():
            graph = _Graph(wait, *fresh())
            runners["graph"] = Runner(graph.replay, lambda: None, prepare=graph.capture)
        return {"tasks": chains * steps, "entries": race(runners, check, 1 if tiny else 7)}


def _launch(wait: Callable[[], None], rows: list[list[Any]], ends: Any) -> Any:
    for before, after in pairwise(rows):
        for x, out in zip(before, after, strict=True):
            step(x, out)
    wait()
    return ends


def _submit(ring: Any, rows: list[list[Any]], ends: Any) -> Any:
    tickets: list[Any] = [()] * len(rows[0])
    for before, after in pairwise(rows):
        links = zip(before, after, tickets, strict=True)
        tickets = [ring.submit(step, x, out, after=last) for x, out, last in links]
    for ticket in tickets:
        ticket.result()
    return ends


class _Graph:
    def __init__(self, wait: Callable[[], None], rows: list[list[Any]], ends: Any) -> None:
        self._wait, self._rows, self._ends = wait, rows, ends
        self._graph = torch.cuda.CUDAGraph()

    def capture(self) -> None:
        """Nothing runs meanwhile, so only a replay can give the right result."""
        step(*(tw.to_device(np.asarray(self._ends[0]), "cuda") for _ in range(2)))
        with torch.cuda.graph(self._graph):
            _launch(lambda: None, self._rows, self._ends)

    def replay(self) -> Any:
        self._graph.replay()
        self._wait()
        return self._ends
