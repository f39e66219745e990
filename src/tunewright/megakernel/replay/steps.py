"""What each kind of task touches, and how it is run again on other memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tunewright.backends.arrays import DeviceArray
from tunewright.megakernel.built_ins import Operands
from tunewright.megakernel.protocol import NORMAL, Opcode
from tunewright.megakernel.replay.snapshots import bytes_of, element_of
from tunewright.megakernel.ring import Options, Ring
from tunewright.runtime.dispatch import MAX_ENTRIES
from tunewright.runtime.execute import MISS, bind, run_bound
from tunewright.runtime.program import Program
from tunewright.tuning.checking.compare import compare
from tunewright.tuning.checking.values import Array, leaves

if TYPE_CHECKING:
    from tunewright.megakernel.io import Transfer


class Step(NamedTuple):
    values: Sequence[Any]
    """All the arrays that it may touch, among other values."""
    written: dict[int, str]
    """The positions of those that it may write, with their names."""
    run: Callable[[Ring, Sequence[Any]], Any] | None
    """Gives the result for other values, with a ring for built-in ops. None if it cannot."""
    may_stop_anywhere: bool = False
    """Whether it is open what a fault leaves written."""


_UNREPEATABLE = Step((), {}, None)


class Mismatch(Exception):
    """A step has found that it differs from the logged task."""


class NeedsPython(Exception):
    """A step has found that its program does not apply to these values."""


class Programs:
    """An op's latest programs, since binding one is far quicker than making it."""

    def __init__(self, op: Any) -> None:
        self.op = op
        self._recent: deque[tuple[Hashable, Program]] = deque(maxlen=MAX_ENTRIES)

    def candidates(self, structure: Hashable, flat: Sequence[Any]) -> Iterator[Program]:
        yield from [program for known, program in tuple(self._recent) if known == structure]
        if program := self.op._program(structure, flat):
            self._recent.appendleft((structure, program))
            yield program


def call_step(programs: Programs, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step:
    """The program is bound now, so arrays that the op has captured are replaced as well."""
    structure, flat = programs.op._leaves(args, kwargs)
    for program in programs.candidates(structure, flat):
        if (values := bind(program, flat)) is not None:
            break
    else:
        return _UNREPEATABLE
    if any(isinstance(value, DeviceArray) for value in values):
        return _UNREPEATABLE
    names = {id(leaf): path for path, leaf in (*leaves(args, "args"), *leaves(kwargs, "kwargs"))}
    written = {
        slot: names.get(id(values[slot]), f"args[{slot}]" if slot < len(flat) else "captured array")
        for slot in sorted(program.stored_slots)
        if slot < len(values)
    }

    def run(_: Ring, others: Sequence[Any]) -> Any:
        if (result := run_bound(program, others)) is MISS:
            raise NeedsPython
        return result

    return Step(values, written, run, may_stop_anywhere=True)


def built_in_step(opcode: int, operands: Operands) -> Step:
    target, name = operands.array, "args[0]"
    if target is not None and opcode != Opcode.COPY:
        index = operands.given[1] if isinstance(operands.given[1], tuple) else (operands.given[1],)
        index = tuple(map(int, index))
        target, name = element_of(target, index), f"{name}{list(index)}"

    def run(ring: Ring, others: Sequence[Any]) -> Any:
        moved = operands._replace(array=others[0], offset=0, source=others[1])
        return ring.submit(opcode, (moved,), {}, Options((), NORMAL, 0)).result()

    writes = target is not None and opcode != Opcode.LOAD
    return Step((target, operands.source), {0: name} if writes else {}, run)


def transfer_step(transfer: Transfer) -> Step:
    """The bytes that move are kept, so that a replay opens no file."""
    kept = transfer.keep_copy()

    def after(array: Array) -> Array:
        """A copy of the array, with the bytes that were moved."""
        merged = np.array(array, order="C")
        bytes_of(merged).reshape(-1)[: transfer.moved] = kept[: transfer.moved]
        return merged

    def read(_: Ring, others: Sequence[Any]) -> None:
        np.copyto(others[0], after(others[0]))
        transfer.raise_failure()

    def write(_: Ring, others: Sequence[Any]) -> None:
        verdict = compare(others[0], after(others[0]), "args[1]")
        if not verdict.ok:
            raise Mismatch(verdict.reason)
        transfer.raise_failure()

    if transfer.writes:
        return Step((transfer.array,), {}, write)
    return Step((transfer.array,), {0: "args[1]"}, read)
