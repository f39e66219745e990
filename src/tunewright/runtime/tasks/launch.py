"""Replaces each run of CPU kernels in a program by one launch of the scheduler."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from tunewright.backends.cpu.native.kernel import call_entry
from tunewright.backends.cpu.native.loader import MissingSymbolError, load_routines, once
from tunewright.backends.cpu.native.routines.pieces import WRONG_GROUPS
from tunewright.backends.cpu.native.routines.scheduler import run_graph
from tunewright.backends.protocol import NativeLoadedKernel
from tunewright.runtime.program import Allocation, Label, Launch, Number, Program, View
from tunewright.runtime.tasks.records import TaskGraph
from tunewright.runtime.tasks.table import Table
from tunewright.support.errors import InternalError

_BYTE = np.dtype(np.uint8)


def joined(program: Program, graphs: Sequence[tuple[range, TaskGraph]]) -> Program:
    """Where the scheduler cannot be loaded, the launches stay apart."""
    if not graphs or not (entry := _scheduler()):
        return program
    launches, allocations = list(program.launches), list(program.allocations)
    for run, graph in reversed(graphs):
        parts = program.launches[run.start : run.stop]
        table = Table(graph, parts)
        workspace = program.first_allocation + len(allocations)
        allocations.append(Allocation(_BYTE, (table.state_bytes + graph.workspace.size,), (1,)))
        bases = (base if isinstance(base, Number) else _start_of(base) for base in table.bases)
        arguments = (np.int64(table.address), np.int64(0), _start_of(workspace), *bases)
        written = {workspace} | {view.slot for part in parts for view in part.written}
        stores = (n for n, a in enumerate(arguments) if type(a) is View and a.slot in written)
        estimate = sum(part.estimated_ns for part in parts)
        kernel = _Scheduled(entry, table, parts)
        launch = Launch(kernel, arguments, graph.threads, estimate, stores=tuple(stores))
        launches[run.start : run.stop] = [launch._replace(parts=parts, label=_label(parts))]
    return replace(program, launches=tuple(launches), allocations=tuple(allocations))


def _label(parts: Sequence[Launch]) -> Label:
    first, last = parts[0].label, parts[-1].label
    lines = tuple(sorted({line for part in parts for line in part.label.lines}))
    summary = f"{len(parts)} kernels as one graph of tasks"
    return Label(f"{first.name} to {last.name}", first.device, summary, lines)


def _start_of(slot: int) -> View:
    """It passes the array's address and nothing else."""
    return View(slot, _BYTE, 0, (), ())


@once
def _scheduler() -> int | None:
    try:
        return load_routines([run_graph], {})[run_graph]
    except MissingSymbolError:
        return None


class _Scheduled:
    """Keeps alive the table, and the code that it points to."""

    def __init__(self, entry: int, table: Table, parts: Sequence[Launch]) -> None:
        self.native_entry, self._table, self._parts = entry, table, parts

    def launch(self, arguments: Sequence[Any], threads: int) -> None:
        status, record = call_entry(self.native_entry, arguments, threads)
        if status:
            raise self.failure(status, record)

    def failure(self, status: int, record: Sequence[int]) -> BaseException:
        if status == WRONG_GROUPS:
            return InternalError("a kernel has other groups than its tasks were planned for")
        launch = self._parts[max(status - 1, 0)]
        problem = cast(NativeLoadedKernel, launch.kernel).failure(status, record)
        if launch.winner and status > 0:
            launch.winner.note_failure(problem)
        return problem
