"""The graphs of tasks that join a plan's launches, as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tunewright.artifacts.fields import fields, integer, listed, natural, require
from tunewright.runtime.tasks.records import Piece, Task, TaskGraph
from tunewright.runtime.tasks.workspace import Workspace

_MOST_THREADS = 1 << 16


class Joins(NamedTuple):
    threads: int
    """Those of the process that planned it. A kernel cuts its tiles by their number."""
    graphs: Sequence[tuple[range, TaskGraph]]
    """Each with the places, in the order of the launches, that it stands for."""


def joins_fields(joins: Joins | None) -> dict[str, Any] | None:
    def task(each: Task) -> list[Any]:
        pieces = [[n, [part.start, part.stop] if part else None] for n, part in each.pieces]
        return [pieces, each.after, each.home]

    def graph(run: range, each: TaskGraph) -> dict[str, Any]:
        blocks, offsets, size = each.workspace
        return {
            "launches": [run.start, run.stop],
            "threads": each.threads,
            "tasks": [*map(task, each.tasks)],
            "temporaries": [[slot, offsets[block]] for slot, block in blocks.items()],
            "bytes": size,
        }

    return joins and {"threads": joins.threads, "graphs": [graph(*pair) for pair in joins.graphs]}


def read_joins(stored: Any, is_native: Sequence[bool], sizes: Mapping[int, int]) -> Joins | None:
    """`is_native` has a flag for each launch in order, and `sizes` each temporary's bytes."""
    if stored is None:
        return None
    threads, stored_graphs = fields(stored, "tasks", "threads graphs")
    threads, end, graphs = integer(threads, "threads", 1, _MOST_THREADS), 0, []
    for each in listed(stored_graphs, "graphs"):
        names = "launches threads tasks temporaries bytes"
        span, desks, stored_tasks, temporaries, size = fields(each, "a graph", names)
        run = _read_range(span, "a graph's launches", end, len(is_native))
        require(all(is_native[n] for n in run), "a task is not of machine code")
        end, desks = run.stop, integer(desks, "a graph's threads", 1, threads + 1)
        tasks = list(_read_tasks(stored_tasks, len(run), desks))
        _require_each_group_once(tasks, len(run))
        graphs.append((run, TaskGraph(tasks, desks, _read_workspace(temporaries, size, sizes))))
    return Joins(threads, graphs)


def _read_range(stored: Any, what: str, least: int = 0, most: int = 2**62) -> range:
    start, stop = listed(stored, what, 2)
    return range(integer(start, what, least), integer(stop, what, start + 1, most + 1))


def _read_tasks(stored: Any, launches: int, desks: int) -> Iterator[Task]:
    def piece(each: Any) -> Piece:
        launch, groups = listed(each, "a piece", 2)
        groups = None if groups is None else _read_range(groups, "a piece's groups")
        return Piece(natural(launch, "a piece's launch", launches), groups)

    for number, each in enumerate(listed(stored, "a graph's tasks")):
        pieces, after, home = listed(each, "a task", 3)
        after = tuple(natural(n, "an earlier task", number) for n in listed(after, "after"))
        home = None if home is None else natural(home, "a task's thread", desks)
        yield Task([*map(piece, listed(pieces, "pieces"))], after, home)


def _require_each_group_once(tasks: Sequence[Task], launches: int) -> None:
    parts: list[list[range]] = [[] for _ in range(launches)]
    for launch, groups in (piece for task in tasks for piece in task.pieces):
        parts[launch].append(groups or range(2**63 - 1))
    for own in parts:
        starts, stops = sorted(each.start for each in own), sorted(each.stop for each in own)
        require(starts == [0, *stops[:-1]], "the tasks do not run each group of a launch once")


def _read_workspace(stored: Any, size: Any, sizes: Mapping[int, int]) -> Workspace:
    workspace = Workspace({}, [], natural(size, "a workspace's size"))
    for each in listed(stored, "temporaries"):
        slot, offset = (natural(n, "a temporary") for n in listed(each, "a temporary", 2))
        require(slot in sizes and offset + sizes[slot] <= size, "a temporary has no room")
        workspace.blocks[slot] = len(workspace.offsets)
        workspace.offsets.append(offset)
    return workspace
