"""Writes a graph of tasks as the table that the native scheduler reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any, cast

from tunewright.backends.cpu.native.kernel import scalar_bits
from tunewright.backends.cpu.native.routines import task_table as rows
from tunewright.backends.cpu.native.routines.plan import Offset
from tunewright.backends.cpu.native.routines.scratch import LINE
from tunewright.backends.cpu.native.subset import WORD
from tunewright.runtime.encode import Memory
from tunewright.runtime.program import Launch, Number, View
from tunewright.runtime.tasks.records import Piece, TaskGraph


class Table:
    """The scheduler's state is at the start of the workspace, and the temporaries follow it."""

    def __init__(self, graph: TaskGraph, launches: Sequence[Launch]) -> None:
        self._graph, self._launches, self._memory = graph, launches, Memory()
        self.bases: dict[int | Number, int] = {}
        """The slots of the arrays and the numbers that the launch must pass, with their words."""
        self._waiting: dict[tuple[int, ...], list[int]] = defaultdict(list)
        self._seats: list[tuple[int, int]] = []
        """Each task's desk, and its place among those of the desk."""
        turns, places = count(), [count() for _ in range(graph.threads)]
        for number, task in enumerate(graph.tasks):
            self._waiting[task.after].append(number)
            home = next(turns) % graph.threads if task.home is None else task.home
            self._seats.append((home, next(places[home])))
        ready_words = -(-max(map(next, places)) // rows.BITS)
        # A line is left for the word before a piece's.
        words_at = _whole_lines(rows.DESK_READY + ready_words * WORD) + LINE
        most_words = max(_word_count(launch.arguments) for launch in launches)
        desk_bytes = _whole_lines(words_at + (rows.GRAPH + most_words) * WORD)
        first_counter = rows.RUN_DESKS + graph.threads * desk_bytes
        joins = [after for after in self._waiting if len(after) > 1]
        self._counters = dict(zip(joins, count(first_counter, LINE)))
        self.state_bytes = first_counter + len(joins) * LINE
        head = rows.GraphRow(
            graph_roots=self._marks(self._waiting[()]),
            graph_sinks=len(graph.tasks) - len(set().union(*self._waiting)),
            graph_desks=graph.threads,
            graph_desk_bytes=desk_bytes,
            graph_ready_words=ready_words,
            graph_tasks=self._task_rows(ready_words * rows.BITS),
            graph_words_at=words_at,
            graph_state_bytes=self.state_bytes,
            graph_scratch=0,
        )
        self.address = self._memory.words(head)

    def _marks(self, tasks: Sequence[int]) -> int:
        marks: dict[tuple[int, int], list[int]] = {}
        for task in tasks:
            desk, place = self._seats[task]
            word, bit = divmod(place, rows.BITS)
            mark = marks.setdefault((desk, word), [0, self._graph.tasks[task].home is None])
            mark[0] += -(1 << bit) if bit == rows.BITS - 1 else 1 << bit  # Words are signed.
        return self._memory.table(rows.Mark(*where, *mark) for where, mark in marks.items())

    def _task_rows(self, room: int) -> int:
        tasks, table = self._graph.tasks, self._memory.table
        signals: list[list[rows.Signal]] = [[] for _ in tasks]
        for after, freed in self._waiting.items():
            signal = rows.Signal(len(after), self._counters.get(after, 0), self._marks(freed))
            for number in after:
                signals[number].append(signal)
        pieces = sorted((piece for task in tasks for piece in task.pieces), key=_in_order)
        described = dict(zip(pieces, self._piece_rows(pieces), strict=True))
        found = [rows.TaskRow(0, 0)] * (self._graph.threads * room)
        for task, own, (desk, place) in zip(tasks, signals, self._seats, strict=True):
            steps = table(described[piece] for piece in task.pieces)
            found[desk * room + place] = rows.TaskRow(steps, table(own))
        return self._memory.words(chain.from_iterable(found))

    def _piece_rows(self, pieces: Sequence[Piece]) -> Iterator[rows.PieceRow]:
        offsets = [self._memory.table(self._offsets(each.arguments)) for each in self._launches]
        totals = {launch: groups.stop for launch, groups in pieces if groups}
        for rank, (number, groups) in enumerate(pieces):
            launch = self._launches[number]
            entry = cast(int, launch.kernel.native_entry)
            share = (groups.start, groups.stop, totals[number]) if groups else ()
            yield rows.PieceRow(entry, offsets[number], number + 1, rank, launch.threads, *share)

    def _offsets(self, arguments: Sequence[Any]) -> Iterator[tuple[int, int]]:
        blocks, starts, _ = self._graph.workspace
        for each in arguments:
            if type(each) is Number:
                yield Offset(self._word_of(each), 0)
            elif type(each) is not View:
                yield rows.NOTHING, scalar_bits(each)
            else:
                if each.slot in blocks:
                    yield rows.WORKSPACE, self.state_bytes + starts[blocks[each.slot]] + each.offset
                else:
                    yield self._word_of(each.slot), each.offset
                yield from ((rows.NOTHING, number) for number in each.shape + each.strides)

    def _word_of(self, base: int | Number) -> int:
        return self.bases.setdefault(base, rows.WORKSPACE + 1 + len(self.bases))


def _in_order(piece: Piece) -> tuple[int, int]:
    return piece.launch, piece.groups.start if piece.groups else 0


def _word_count(arguments: Sequence[Any]) -> int:
    return sum(1 + 2 * len(each.shape) if type(each) is View else 1 for each in arguments)


def _whole_lines(size: int) -> int:
    return -(-size // LINE) * LINE
