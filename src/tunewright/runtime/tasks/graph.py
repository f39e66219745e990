"""Orders the parts of launches by what they touch, and strings them into tasks."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import cast

from tunewright.backends.cpu.backend import CpuBackend
from tunewright.ir.nodes import Print, walk
from tunewright.runtime.program import KernelCall, View
from tunewright.runtime.tasks.ancestry import Ancestry
from tunewright.runtime.tasks.conflicts import Access, Conflicts
from tunewright.runtime.tasks.footprints import Footprint, Footprints
from tunewright.runtime.tasks.records import Piece, Task, TaskGraph
from tunewright.runtime.tasks.workspace import Workspace, plan_workspace

_MOST_PARTS, _MOST_PARTS_IN_ALL = 64, 8192
_START_NS, _HANDOVER_NS = 2000, 200
"""What it costs to call in the other threads, and to pass a task from one to another."""


def task_graphs(
    calls: Sequence[KernelCall | None], temporaries: Mapping[int, tuple[int, int, int]], first: int
) -> Iterator[tuple[range, TaskGraph]]:
    """Each run of several calls that need no Python, with its graph.

    `temporaries` has each one's size, and the first and last call that uses it. `first` is the
    slot of the first allocation.
    """
    distinct = {(call.kernel, call.candidate.options): call for call in calls if call}
    is_native = {key: _is_native(call) for key, call in distinct.items()}
    flags = [bool(call and is_native[call.kernel, call.candidate.options]) for call in calls]
    for is_run, numbers in groupby(range(len(calls)), flags.__getitem__):
        start, *rest = numbers
        if is_run and rest:
            run = range(start, rest[-1] + 1)
            own = cast(Sequence[KernelCall], calls[start : run.stop])
            slots = {slot for call in own for slot in call.slots}
            lives = {slot: temporaries[slot] for slot in slots & temporaries.keys()}
            sizes = {slot: size for slot, (size, a, b) in lives.items() if a in run and b in run}
            yield run, build_graph(own, sizes, first)


def _is_native(call: KernelCall) -> bool:
    prints = any(isinstance(each, Print) for each in walk(call.kernel.definition.body))
    is_blas = "blas" in dict(call.candidate.options.knobs)
    return isinstance(call.backend, CpuBackend) and not prints and not is_blas


def build_graph(
    calls: Sequence[KernelCall], temporaries: Mapping[int, int], first_allocation: int
) -> TaskGraph:
    """`temporaries` has the size of each slot that nothing uses but these calls."""
    workspace, threads = plan_workspace(calls, temporaries), calls[0].backend.threads
    if threads > 1:
        tasks = _Nodes(calls, workspace, first_allocation, threads).tasks()
        if (threads := _useful_threads(tasks, calls, threads)) > 1:
            return TaskGraph(tasks, threads, workspace)
    in_turn = Task([Piece(number, None) for number in range(len(calls))], (), None)
    return TaskGraph([in_turn], 1, workspace)


def _useful_threads(tasks: Sequence[Task], calls: Sequence[KernelCall], threads: int) -> int:
    if any(call.candidate.geometry.threads > 1 for call in calls):
        return threads
    times = [sum(calls[piece.launch].candidate.score for piece in task.pieces) for task in tasks]
    ends: list[float] = []
    for task, time in zip(tasks, times, strict=True):
        ends.append(time + max((ends[other] + _HANDOVER_NS for other in task.after), default=0))
    work, longest = sum(times), max(*ends, 1)
    threads = min(threads, len(tasks), 2 * math.ceil(work / longest) or 1)
    shared = (work + _HANDOVER_NS * len(tasks)) / threads
    return threads if _START_NS + max(shared, longest) < work else 1


class _Nodes:
    """A node is a piece, or a join that only waits."""

    def __init__(
        self, calls: Sequence[KernelCall], workspace: Workspace, first_allocation: int, threads: int
    ) -> None:
        self._first_allocation, self._threads = first_allocation, threads
        self._nodes: list[Task] = []
        self._ancestry, self._conflicts = Ancestry(), Conflicts(self._join)
        self._fallible: list[int] = []
        written = {slot for call in calls for slot in call.written_slots}
        self._memories = {slot: slot for slot in written}
        self._memories |= {slot: ~block for slot, block in workspace.blocks.items()}
        footprints = Footprints(min(_MOST_PARTS, _MOST_PARTS_IN_ALL // len(calls)))
        for number, call in enumerate(calls):
            self._add_launch(number, call, footprints.of(call))

    def _add(self, pieces: list[Piece], after: Iterable[int], home: int | None = None) -> int:
        self._nodes.append(Task(pieces, self._ancestry.add(after), home))
        return len(self._nodes) - 1

    def _join(self, nodes: Iterable[int]) -> int:
        return self._add([], set(nodes))

    def _add_launch(self, number: int, call: KernelCall, footprint: Footprint) -> None:
        # What the caller could see must not happen if an earlier launch fails.
        changes_argument = any(slot < self._first_allocation for slot in call.written_slots)
        is_exposed = changes_argument or footprint.may_stray
        if is_exposed and len(self._fallible) > 1:
            self._fallible = [self._join(self._fallible)]
        added = []
        for place, (groups, touches) in enumerate(footprint.parts):
            accesses = []
            for argument, low, high, writes in touches:
                view = cast(View, call.arguments[argument])
                if (memory := self._memories.get(view.slot)) is not None:
                    accesses.append(Access(memory, view.offset + low, view.offset + high, writes))
            after = self._conflicts.before(accesses).union(self._fallible if is_exposed else ())
            home = place * self._threads // len(footprint.parts) if groups else None
            added.append((self._add([Piece(number, groups)], after, home), accesses))
        self._conflicts.record(added)
        if footprint.may_fail:
            self._fallible += [node for node, _ in added]

    def tasks(self) -> list[Task]:
        """A node that alone follows another, and follows no other, goes on its task."""
        followers = Counter(other for node in self._nodes for other in node.after)
        tasks: list[Task] = []
        task_of: list[int] = []
        for pieces, after, home in self._nodes:
            if len(after) == 1 and followers[after[0]] == 1:
                task_of.append(task_of[after[0]])
                tasks[task_of[-1]].pieces.extend(pieces)
            else:
                task_of.append(len(tasks))
                tasks.append(Task(pieces, tuple(task_of[other] for other in after), home))
        return tasks
