"""Writes a graph of tasks as the table that the native scheduler reads."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, cast

from tunewright.backends.cpu.native.kernel import scalar_bits
from tunewright.backends.cpu.native.routines import task_table as rows
from tunewright.backends.cpu.native.routines.plan import Offset
from tunewright.backends.cpu.native.subset import WORD, size_of
from tunewright.runtime.encode import Memory
from tunewright.runtime.program import Launch, Number, View
from tunewright.runtime.tasks.graph import Piece, TaskGraph


class Table:
    """The scheduler's state is at the start of the workspace, and the temporaries follow it."""

    def __init__(self, graph: TaskGraph, launches: Sequence[Launch]) -> None:
        self._graph, self._launches, self._memory = graph, launches, Memory()
        self.bases: dict[int | Number, int] = {}
        """The slots of the arrays and the numbers that the launch must pass, with their words."""
        tasks, threads = graph.tasks, graph.threads
        turns = count()
        self._homes = [next(turns) % threads if t.home is None else t.home for t in tasks]
        self._waiting: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for number, task in enumerate(tasks):
            self._waiting[task.after].append(number)
        # The queue is followed by its zero word, and by the word before a piece's.
        words_at = rows.DESK_QUEUE + (max(Counter(self._homes).values()) + 2) * WORD
        words_at = _whole_lines(words_at) + rows.LINE
        most_words = max(_word_count(launch.arguments) for launch in launches)
        desk_bytes = _whole_lines(words_at + (rows.GRAPH + most_words) * WORD)
        first_counter = rows.RUN_DESKS + threads * desk_bytes
        joins = [after for after in self._waiting if len(after) > 1]
        self._counters = dict(zip(joins, count(first_counter, rows.LINE)))
        self.state_bytes = first_counter + len(joins) * rows.LINE
        self._rows = array("q", bytes(len(tasks) * size_of(rows.TaskRow)))
        sinks = self._write_tasks()
        roots = self._links(self._waiting[()])
        head = rows.GraphRow(roots, sinks, threads, desk_bytes, words_at, self.state_bytes, 0)
        self.address = self._memory.words(head)

    def _links(self, tasks: Sequence[int]) -> int:
        start, size = self._rows.buffer_info()[0], size_of(rows.TaskRow)
        return self._memory.table(rows.TaskLink(start + task * size) for task in tasks)

    def _write_tasks(self) -> int:
        """Gives the number of those that nothing waits for."""
        tasks, table = self._graph.tasks, self._memory.table
        signals: list[list[rows.Signal]] = [[] for _ in tasks]
        for after, freed in self._waiting.items():
            signal = rows.Signal(len(after), self._counters.get(after, 0), self._links(freed))
            for task in after:
                signals[task].append(signal)
        pieces = sorted((piece for task in tasks for piece in task.pieces), key=_in_order)
        described = dict(zip(pieces, self._piece_rows(pieces), strict=True))
        words: list[int] = []
        for task, own, home in zip(tasks, signals, self._homes, strict=True):
            steps = table(described[piece] for piece in task.pieces)
            words += rows.TaskRow(steps, table(own), home, task.home is None)
        self._rows[:] = array("q", words)
        return signals.count([])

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
    return -(-size // rows.LINE) * rows.LINE
