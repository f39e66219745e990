"""Plans one trace for one back end."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from tunewright.backends.protocol import Backend
from tunewright.graph.kernel_calls import KernelNode
from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.planning.ledger import Ledger
from tunewright.graph.planning.liveness import Liveness
from tunewright.graph.planning.rewriting.stacks import is_long_stack, with_stacks_as_updates
from tunewright.graph.planning.stages import Backlog, program_order, values_used
from tunewright.graph.planning.steps import Step, Steps
from tunewright.graph.planning.storage.buffers import Buffers
from tunewright.graph.planning.storage.emitter import Emitter
from tunewright.graph.planning.storage.homes import Homes, last_values
from tunewright.graph.planning.storage.seams import must_store
from tunewright.graph.planning.storage.storing import Storer
from tunewright.graph.planning.storage.updates import extends
from tunewright.graph.strategies import Policy, runs_as_tasks
from tunewright.graph.tracing import Trace

if TYPE_CHECKING:
    from tunewright.graph.planning.calls import Caller

__all__ = ["Step", "Steps", "plan_steps"]

_DEFAULT = Policy()
_MOST_RUNS = 4


def plan_steps(trace: Trace, name: str, backend: Backend, policy: Policy = _DEFAULT) -> Steps:
    with _without_collection():
        if not _has_complex(trace):
            return _Planner(trace, name, backend, policy).run()
        from tunewright.graph.planning.rewriting import wide

        planned = _Planner(wide.expand(trace), name, backend, policy).run()
    first = len(trace.guards) + len(trace.captured) + trace.derived_count
    allocations = list(planned.allocations)
    for node, slot in zip(trace.outputs, planned.results, strict=True):
        if node.dtype.kind == "c":
            allocations[slot - first] = wide.as_complex(allocations[slot - first])
    return planned._replace(allocations=tuple(allocations))


def _has_complex(trace: Trace) -> bool:
    given = (node for call in trace.calls for node in call.operands.values())
    nodes = topological_order([*trace.outputs, *(node for _, node in trace.updates), *given])
    return any(node.dtype.kind == "c" for node in nodes)


@contextmanager
def _without_collection() -> Iterator[None]:
    """In a long graph, the collector's fruitless rounds would take as long as the planning."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _in_order(trace: Trace) -> tuple[Trace, list[Node | KernelNode], list[Node]]:
    """The trace to plan, its nodes and calls in order, and its nodes alone."""
    ends = [*trace.outputs, *last_values(trace.updates, trace.calls).values()]
    order = program_order(ends, trace.calls)
    nodes = [item for item in order if isinstance(item, Node)]
    if any(map(is_long_stack, nodes)):
        return _in_order(with_stacks_as_updates(trace, nodes))
    return trace, order, nodes


class _Planner:
    """Walks the graph in the program's order. Work waits until something must be in memory."""

    def __init__(self, trace: Trace, name: str, backend: Backend, policy: Policy) -> None:
        trace, self._order, nodes = _in_order(trace)
        self._outputs, self._backend = trace.outputs, backend
        self._last = last_values(trace.updates, trace.calls)
        given = (node for call in trace.calls for node in values_used(call))
        self._live = Liveness(nodes, [*trace.outputs, *self._last.values(), *given])
        self._ledger = Ledger()
        self._must_store = must_store(self._live, policy, self._ledger)
        self._buffers = Buffers(trace, self._live, reuses=not runs_as_tasks(policy, backend))
        self._emitter = Emitter(name, self._buffers, backend.planning, policy, self._ledger)
        may_raise = bool(trace.calls) or any(node.op in ("position", "host") for node in nodes)
        homes = Homes(self._last, trace.calls, may_raise)
        self._ready: set[Node] = set()
        """Work that could be done now."""
        self._storer = Storer(
            self._live, self._buffers, self._emitter, homes, self._must_store, self._ready
        )
        self._runs: list[list[Node]] = []
        """What the next stage stores."""
        self._behind: set[Node] = set()
        """That, and the work that waits for it."""

    def run(self) -> Steps:
        backlog, buffers = Backlog(self._live), self._buffers
        for item in self._order:
            if isinstance(item, KernelNode) or item.op == "host":
                self._call(item)
            elif item in self._must_store:
                self._queue(item)
            elif item.op not in ("input", "written", "part"):
                (self._ready if self._behind.isdisjoint(item.operands) else self._behind).add(item)
                if backlog.is_needed and (before := backlog.add(item)):
                    self._flush()
                    self._storer.store_wanted(before)
        self._flush()
        results = self._storer.finish(self._outputs, self._last)
        names = buffers.names | {slot: f"result{number}" for number, slot in enumerate(results)}
        return Steps(self._emitter.steps, tuple(buffers.allocations), results, names, self._ledger)

    def _queue(self, node: Node) -> None:
        """Neighbours of one shape that do not wait for each other share a stage."""
        is_free = self._behind.isdisjoint(node.operands[1:])
        run = next((run for run in self._runs if is_free and extends(run, node, self._live)), None)
        if run:
            run.append(node)
        else:
            if not (self._behind.isdisjoint(node.operands) and self._has_room_for(node)):
                self._flush()
            self._runs.append([node])
        self._behind.add(node)

    def _has_room_for(self, node: Node) -> bool:
        firsts = [node, *(run[0] for run in self._runs)]
        is_alike = all(each.op != "scatter" and each.shape == node.shape for each in firsts)
        return is_alike and len(self._runs) < _MOST_RUNS

    def _flush(self) -> None:
        if self._runs:
            self._storer.store_runs(self._runs)
            self._ready |= self._behind
            self._runs, self._behind = [], set()

    def _call(self, item: Node | KernelNode) -> None:
        self._flush()
        caller = self._caller
        step = caller.kernel_step(item) if isinstance(item, KernelNode) else caller.host_step(item)
        self._emitter.steps.append(step)
        self._buffers.reclaim()

    @cached_property
    def _caller(self) -> Caller:
        from tunewright.graph.planning.calls import Caller

        return Caller(self._live, self._buffers, self._storer, self._emitter, self._backend)
