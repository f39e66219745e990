"""The host's part of a kernel: scalar code, checks and control flow around its phases.

Steps are JSON lists that begin with their kind. They name values by slot, and the first slots hold
the kernel's arguments.

| kind | then |
| --- | --- |
| `constant` | the slot, a dtype and the number's bytes in hexadecimal |
| `extent` | the slot, an array and a dimension |
| `compute` | the slot, its dtype, `cast` or a pointwise op, and the operands |
| `allocate` | the slot, a dtype and the extents |
| `read` | the slot, and an array of no dimensions |
| `fail` | the error, its texts and its operands |
| `dispatch` | the phase, its arguments, each span's begin, end and size, and its messages |
| `repeat` | the loop's kind, condition, spans, carries and body |
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tunewright.backends.arrays import DeviceArray, download, empty
from tunewright.backends.gpu import mailbox
from tunewright.backends.protocol import Memory
from tunewright.ir import messages
from tunewright.ir.ops import POINTWISE

Step = list[Any]


class Dispatch(NamedTuple):
    phase: int
    arguments: tuple[Any, ...]
    """A device array or a NumPy scalar for each of the phase's parameters."""
    tiles: tuple[int, ...]
    """How many there are along each span of its loop. None is zero."""
    mailbox: DeviceArray | None


@dataclass(frozen=True)
class Script:
    steps: list[Step]

    def to_json(self) -> list[Step]:
        return self.steps

    @classmethod
    def from_json(cls, steps: list[Step]) -> Script:
        return cls(steps)

    @cached_property
    def is_static(self) -> bool:
        """Whether it never waits for the device, so that layouts and scalars decide its dispatches.

        They may still name workspaces, which are allocated for each run.
        """
        return not any(map(_waits, self.steps))

    def without_messages(self) -> Script:
        """For a caller that hears of the phases' failures in its own way."""
        return Script([*map(_without_messages, self.steps)])

    def dispatches(self, arguments: Sequence[Any], memory: Memory) -> Iterator[Dispatch]:
        """Each must be handed to the device before the next is asked for."""
        return _Run(arguments, memory).steps(self.steps)


def _without_messages(step: Step) -> Step:
    if step[0] == "repeat":
        return [*step[:-1], [*map(_without_messages, step[-1])]]
    return [*step[:-1], []] if step[0] == "dispatch" else step


def _waits(step: Step) -> bool:
    if step[0] == "repeat":
        return any(map(_waits, step[-1]))
    return step[0] == "read" or (step[0] == "dispatch" and bool(step[-1]))


class _Run:
    def __init__(self, arguments: Sequence[Any], memory: Memory) -> None:
        self._slots: dict[int, Any] = dict(enumerate(arguments))
        self._memory = memory

    def _get(self, slots: Sequence[int]) -> list[Any]:
        return [self._slots[slot] for slot in slots]

    def steps(self, steps: Sequence[Step]) -> Iterator[Dispatch]:
        slots = self._slots
        for step in steps:
            match step:
                case ["constant", slot, dtype, digits]:
                    slots[slot] = np.frombuffer(bytes.fromhex(digits), dtype)[0]
                case ["extent", slot, array, dimension]:
                    slots[slot] = np.int64(slots[array].shape[dimension])
                case ["compute", slot, dtype, op, operands]:
                    slots[slot] = _compute(op, dtype, self._get(operands))
                case ["allocate", slot, dtype, extents]:
                    shape = tuple(max(0, int(extent)) for extent in self._get(extents))
                    slots[slot] = empty(self._memory, np.dtype(dtype), shape)
                case ["read", slot, array]:
                    slots[slot] = download(slots[array])[()]
                case ["fail", error, texts, operands]:
                    raise messages.failure(error, texts, self._get(operands))
                case ["dispatch", phase, arguments, spans, table]:
                    yield from self._dispatch(phase, arguments, spans, table)
                case ["repeat", kind, condition, spans, carries, body]:
                    yield from self._repeat(kind, condition, spans, carries, body)

    def _starts(self, span: Sequence[int]) -> range:
        begin, end, size = span[:3]
        return range(self._slots[begin], self._slots[end], size)

    def _dispatch(
        self, phase: int, arguments: list[int], spans: list[list[int]], table: list[mailbox.Message]
    ) -> Iterator[Dispatch]:
        tiles = tuple(len(self._starts(span)) for span in spans)
        if all(tiles):
            post = mailbox.fresh(self._memory, table) if table else None
            yield Dispatch(phase, tuple(self._get(arguments)), tiles, post)
            if post is not None:
                mailbox.deliver(post, table)

    def _repeat(
        self,
        kind: str,
        condition: int,
        spans: list[list[int]],
        carries: list[list[int]],
        body: list[Step],
    ) -> Iterator[Dispatch]:
        initial, current, following, final = ([each[n] for each in carries] for n in range(4))

        def move(sources: list[int], targets: list[int]) -> None:
            self._slots.update(zip(targets, self._get(sources), strict=True))

        move(initial, current)
        for _ in self._tiles(spans) if kind == "tiles" else self._passes(kind, condition):
            yield from self.steps(body)
            move(following, current)
        move(current, final)

    def _tiles(self, spans: Sequence[Sequence[int]]) -> Iterator[None]:
        if not spans:
            yield
            return
        starts, (start_slot, length_slot) = self._starts(spans[0]), spans[0][3:]
        for start in starts:
            self._slots[start_slot] = np.int64(start)
            if length_slot is not None:
                self._slots[length_slot] = np.int64(min(starts.step, starts.stop - start))
            yield from self._tiles(spans[1:])

    def _passes(self, kind: str, condition: int) -> Iterator[None]:
        while self._slots[condition]:
            yield
            if kind == "if":
                return


def _compute(op: str, dtype: str, operands: Sequence[Any]) -> Any:
    with np.errstate(all="ignore"):
        result = operands[0] if op == "cast" else POINTWISE[op].meaning(*operands)
        return np.asarray(result).astype(dtype)[()]
