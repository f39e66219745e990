"""Orders the parts of launches by what they touch, and strings them into tasks."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, cast

from tunewright.runtime.program import KernelCall, View
from tunewright.runtime.tasks.ancestry import Ancestry
from tunewright.runtime.tasks.conflicts import Access, Conflicts
from tunewright.runtime.tasks.footprints import Footprint, Footprints
from tunewright.runtime.tasks.workspace import Workspace, plan_workspace

_MOST_PARTS, _MOST_PARTS_IN_ALL = 64, 8192
_START_NS, _HANDOVER_NS = 2000, 200
"""What it costs to call in the other threads, and to pass a task from one to another."""


class Piece(NamedTuple):
    launch: int
    groups: range | None


class Task(NamedTuple):
    pieces: list[Piece]
    """One thread runs them in turn, so what they hand on stays in its cache."""
    after: tuple[int, ...]
    """Earlier tasks. Tasks that agree in this share a counter."""
    home: int | None
    """The thread that should run it, if it is one part of a launch."""


class TaskGraph(NamedTuple):
    tasks: list[Task]
    threads: int
    workspace: Workspace

    def __str__(self) -> str:
        launches = len({piece.launch for task in self.tasks for piece in task.pieces})
        counters = len({task.after for task in self.tasks if len(task.after) > 1})
        counts = (launches, "kernel call"), (len(self.tasks), "task"), (counters, "counter")
        calls, tasks, joins, threads = (
            f"{n} {noun}{'s' * (n != 1)}" for n, noun in (*counts, (self.threads, "thread"))
        )
        temporaries = f"{self.workspace.size:,} bytes of temporaries"
        return f"one launch: {calls} as {tasks} with {joins}, on {threads}; {temporaries}"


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
