"""Replays a plan of several kernels as one CUDA graph, where measurement shows that it wins.

Kernels change their arguments, so nothing is run only to be measured: the caller's own calls take
turns between the two ways, and their events are read once they have passed.
"""

from __future__ import annotations

import statistics
import struct
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from tunewright.backends.triton.host.capture import Graph
from tunewright.backends.triton.host.driver import failure
from tunewright.backends.triton.host.memory import Launches
from tunewright.backends.triton.host.prepared import Prepared
from tunewright.support.errors import DeviceError

if TYPE_CHECKING:
    from tunewright.backends.triton.host.gpu import GpuMemory

CALLS_BEFORE_CAPTURE = 32
"""With the same addresses and scalars. A capture is too dear for those that seldom recur."""
SAMPLES = 5
MARGIN = 0.95
MOST_PLANS = 64
MOST_GRAPHS_OF_A_PLAN = 16

Steps = Sequence[tuple[Prepared, list[Any]]]
Value = TypeVar("Value")
_bits_of = struct.Struct("d").pack


@dataclass
class _Plan:
    graphs: dict[tuple[Any, ...], Graph | int] = field(default_factory=dict)
    """By inputs. Until there is a graph, the number of calls."""
    samples: list[tuple[int, Any, Any]] = field(default_factory=list)
    """The host's nanoseconds and two events; replays and plain launches in turn."""
    wins: bool | None = None


class Graphs:
    def __init__(self, memory: GpuMemory) -> None:
        self._memory = memory
        self._plans: dict[tuple[Prepared, ...], _Plan] = {}
        self._lock = threading.Lock()

    def run(self, launches: Launches, stream: int) -> None:
        steps: list[tuple[Prepared, list[Any]]] = []
        for kernel, arguments in launches:
            prepared, inputs = kernel.prepare(arguments)
            if prepared is None:
                return self._run_mixed(steps, launches[len(steps) :], stream)
            steps.append((prepared, inputs))
        _workspaces = [each.allocate(self._memory, inputs) for each, inputs in steps if each.sizes]
        if not self._lock.acquire(blocking=False):
            return _enqueue(steps, stream)
        try:
            self._run_static(steps, stream)
        except RuntimeError as problem:
            raise failure(self._memory.device, "replaying a plan", problem) from problem
        finally:
            self._lock.release()

    def _run_mixed(self, first: Steps, rest: Launches, stream: int) -> None:
        for prepared, inputs in first:
            _workspaces = prepared.allocate(self._memory, inputs)
            prepared.enqueue(inputs, stream)
        for kernel, arguments in rest:
            kernel.enqueue(arguments, stream)

    def _run_static(self, steps: Steps, stream: int) -> None:
        kernels = tuple([prepared for prepared, _ in steps])
        plan = self._plans.get(kernels) or _Plan()
        _keep(self._plans, kernels, plan, MOST_PLANS)
        began = time.perf_counter_ns()
        if plan.wins is False or torch.cuda.is_current_stream_capturing():
            return _enqueue(steps, stream)
        graph = _graph(plan, steps)
        if graph is None:
            _enqueue(steps, stream)
        elif plan.wins:
            graph.launch(stream)
        elif len(plan.samples) < 2 * SAMPLES:
            self._sample(plan, graph, steps, stream, time.perf_counter_ns() - began)
        else:
            _enqueue(steps, stream)
            _decide(plan)

    def _sample(self, plan: _Plan, graph: Graph, steps: Steps, stream: int, finding: int) -> None:
        """The time spent in finding the graph counts against it."""
        start, began = self._memory.mark(timed=True), time.perf_counter_ns()
        if len(plan.samples) % 2:
            _enqueue(steps, stream)
        else:
            graph.launch(stream)
            began -= finding
        host = time.perf_counter_ns() - began
        plan.samples.append((host, start, self._memory.mark(timed=True)))


def _enqueue(steps: Steps, stream: int) -> None:
    for prepared, inputs in steps:
        prepared.enqueue(inputs, stream)


def _graph(plan: _Plan, steps: Steps) -> Graph | None:
    # Equality would take -0.0 for 0.0.
    key = tuple([_bits_of(x) if type(x) is float else x for _, inputs in steps for x in inputs])
    found = plan.graphs.get(key, 0)
    if isinstance(found, int) and found < CALLS_BEFORE_CAPTURE:
        found += 1
    elif isinstance(found, int):
        try:
            found = Graph(lambda side: _enqueue(steps, side))
        except (RuntimeError, DeviceError, AttributeError):
            plan.wins = False  # Nothing has run. If the device is at fault, the launches will say.
            return None
    _keep(plan.graphs, key, found, MOST_GRAPHS_OF_A_PLAN)
    return None if isinstance(found, int) else found


def _decide(plan: _Plan) -> None:
    if all(end.query() for _, _, end in plan.samples):
        # The host and the device work side by side, so the slower sets the pace.
        costs = [max(host, 1e6 * start.elapsed_time(end)) for host, start, end in plan.samples]
        plan.wins = statistics.median(costs[::2]) < MARGIN * statistics.median(costs[1::2])
        plan.samples.clear()
        if not plan.wins:
            plan.graphs.clear()


def _keep(table: dict[Any, Value], key: Any, value: Value, capacity: int) -> None:
    """As the most recently used."""
    table.pop(key, None)
    table[key] = value
    if len(table) > capacity:
        del table[next(iter(table))]
