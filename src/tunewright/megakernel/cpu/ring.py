"""Submission: the quick way through native code, and what to do when that refuses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from tunewright.megakernel import protocol as p
from tunewright.megakernel.built_ins import GIVE_ELEMENTS, NO_OPERANDS, element_of
from tunewright.megakernel.cpu.deferring import deferred
from tunewright.megakernel.cpu.ops import PythonCalls, UserOp, built_in_words
from tunewright.megakernel.cpu.resident import Resident
from tunewright.megakernel.cpu.routines.publish import NO_PLAN
from tunewright.megakernel.cpu.tickets import NO_SLOT, CpuBatch, CpuTicket, Decode, Failures
from tunewright.megakernel.program import Mode
from tunewright.megakernel.protocol import FIRST_USER_OPCODE
from tunewright.megakernel.ring import Options, arguments_of, note_row
from tunewright.megakernel.tenants import JOINS
from tunewright.megakernel.ticket import Ticket
from tunewright.runtime.dispatch import Dispatcher

Causes = tuple[Any, ...] | None
"""Each dependency's list of failures and its slot, in turn."""

_new = object.__new__


class CpuRing(Resident):
    def __init__(
        self, ops: Sequence[Dispatcher], slots: int, workers: int | None, mode: Mode, io: bool
    ) -> None:
        super().__init__(slots, workers, mode, io)
        self.memory.control[p.OPCODE_COUNT] = FIRST_USER_OPCODE + len(ops)
        self._ops = {n: UserOp(op, self.workers) for n, op in enumerate(ops, FIRST_USER_OPCODE)}
        self._submit_call = self.memory.submit_call

    def submit(
        self, opcode: int, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
    ) -> Ticket:
        if opcode < FIRST_USER_OPCODE:
            return self._submit_built_in(opcode, args[0], options)
        op, after, priority, tenant = self._ops[opcode], options[0], options[1], options[2]
        causes = self._causes(after, priority) if after else None
        if kwargs and op.parameters[len(args) :][: len(kwargs)] == tuple(kwargs):
            args, kwargs = (*args, *kwargs.values()), {}
        ticket = _new(CpuTicket)  # A constructor in Python would take a tenth of a round trip.
        ticket._ring, ticket._known = self, None
        failures = ticket._failures = []
        values = ticket._values = []
        if not kwargs:
            ticket._slot = self._submit_call(
                failures, values, causes, opcode, priority, tenant, args, op.entries
            )
            if ticket._slot >= 0:
                return ticket
        head = failures, values, causes, opcode, priority, tenant
        if not kwargs and ticket._slot != NO_PLAN:
            ticket._slot = self._insist(partial(self._submit_call, *head, args, op.entries), tenant)
        if kwargs or ticket._slot == NO_PLAN:
            ticket._slot = self._bind_and_submit(op, head, args, kwargs)
        if ticket._slot != NO_PLAN:
            return ticket
        calls = PythonCalls()
        words, kept = calls.task(1, deferred(op.function, args, kwargs))
        return self._submit_words(opcode, words, kept, calls.decode, causes, priority, tenant)

    def _bind_and_submit(
        self, op: UserOp, head: tuple[Any, ...], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> int:
        """Gives the slot, or NO_PLAN if the call needs Python."""
        structure, leaves = op.function._leaves(args, kwargs)
        submit = partial(self._submit_call, *head, tuple(leaves), op.entries_for(structure))
        slot = self._insist(submit, head[-1])
        if slot == NO_PLAN and op.learn(structure, leaves):
            return self._insist(submit, head[-1])
        return slot

    def submit_many(self, opcode: int, rows: Iterable[Any], options: Options) -> Ticket:
        if opcode < FIRST_USER_OPCODE:
            return self._submit_built_ins(opcode, rows, options)
        op, (after, priority, tenant) = self._ops[opcode], options
        calls = PythonCalls()
        rows, batch = tuple(rows), CpuBatch(self, Failures.decoded_by(calls.decode))
        batch._slot, values = NO_SLOT, batch._values
        head = batch._failures, values, self._causes(after, priority), opcode, priority, tenant
        submit = partial(self.memory.submit_calls, *head, rows, op.entries)
        with self._all_or_none(batch):
            while len(values) < len(rows):
                if self._insist(submit, tenant, in_bulk=True) != NO_PLAN:
                    continue
                args, key = arguments_of(rows[len(values)]), len(values) + 1
                if self._bind_and_submit(op, head, args, {}) == NO_PLAN:
                    op.is_plain = False
                    words, kept = calls.task(key, deferred(op.function, args, {}))
                    self._insist(
                        partial(self.memory.submit_words, *head, kept, words, None), tenant
                    )
                    values.append([calls.decode, p.SUCCESS, key])
        batch._size, batch._is_plain = len(values), op.is_plain
        return batch

    def submit_native(
        self,
        opcode: int,
        words: Sequence[int],
        kept: object,
        decode: Decode | None,
        options: Options,
    ) -> Ticket:
        """A task whose slot has these arguments. `kept` lives until it ends."""
        after, priority, tenant = options
        causes = self._causes(after, priority) if after else None
        return self._submit_words(opcode, words, kept, decode, causes, priority, tenant)

    def _submit_words(
        self,
        opcode: int,
        words: Sequence[int],
        kept: object,
        decode: Decode | None,
        causes: Causes,
        priority: int,
        tenant: int,
    ) -> CpuTicket:
        ticket = CpuTicket(self, Failures.decoded_by(decode) if decode else [])
        noted = decode or self.keeps_order or None
        head = ticket._failures, ticket._values, causes, opcode, priority, tenant
        task = *head, kept, tuple(words), noted
        ticket._slot = self.memory.submit_words(*task)
        if ticket._slot < 0:
            ticket._slot = self._insist(partial(self.memory.submit_words, *task), tenant)
        return ticket

    def _submit_built_in(self, opcode: int, operands: Any, options: Options) -> Ticket:
        decode = partial(_element, operands.array.dtype) if opcode in GIVE_ELEMENTS else None
        return self.submit_native(opcode, built_in_words(operands), operands, decode, options)

    def _submit_built_ins(self, opcode: int, rows: Any, options: Options) -> Ticket:
        if opcode in GIVE_ELEMENTS:
            return super().submit_many(opcode, rows, options)
        (after, priority, tenant), batch = options, CpuBatch(self, [])
        batch._slot, batch._size, batch._is_plain = NO_SLOT, len(rows), True
        has_operands = rows and rows[0][0] is not NO_OPERANDS
        words = [built_in_words(row[0]) for row in rows] if has_operands else [()] * len(rows)
        head = batch._failures, batch._values, self._causes(after, priority), opcode, priority
        submit = partial(self.memory.submit_word_rows, *head, tenant, rows, words)
        with self._all_or_none(batch):
            while len(batch._values) < len(rows):
                self._insist(submit, tenant, in_bulk=True)
        return batch

    @contextmanager
    def _all_or_none(self, batch: CpuBatch) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.cancel(batch._slots())
            note_row(error, len(batch._values))
            raise

    def _causes(self, after: Sequence[Any], priority: int) -> Causes:
        causes: list[Any] = []
        for ticket in after:
            if ticket._slot != NO_SLOT:
                causes += ticket._failures, ticket._slot
            else:  # A batch may have failed in a slot that it has left.
                slots = [slot for slot, _ in ticket._slots()] or [NO_SLOT]
                causes += (each for slot in slots for each in (ticket._failures, slot))
        most = 2 * p.MOST_DEPENDENCIES
        while len(causes) > most:
            groups = [tuple(causes[n : n + most]) for n in range(0, len(causes), most)]
            causes = []
            for group in groups:
                join = self._submit_words(p.Opcode.JOIN, (), None, None, group, priority, JOINS)
                causes += join._failures, join._slot
        return tuple(causes) or None

    def _insist(self, submit: Callable[[], int], tenant: int, in_bulk: bool = False) -> int:
        """Tries until there is room. Gives the slot, or NO_PLAN."""
        while True:
            finished = self.finished()
            if (slot := submit()) >= 0 or slot == NO_PLAN:
                return slot
            self.make_room(slot, tenant, finished, in_bulk)


def _element(dtype: Any, code: int, result: int) -> Any:
    return element_of(result, dtype)
