"""Turns failures and prints into atomics and stores on the mailbox.

It brings in two ops that only the emitter knows: `bits`, a value's bit pattern as a uint64, and
`group`, the number of the present tile. A `Fail` stays, without operands, to stop its group.
"""

from __future__ import annotations

import numpy as np

from tunewright.backends.gpu import mailbox
from tunewright.backends.gpu.phases import Phase
from tunewright.ir.dtypes import INT64, UINT64
from tunewright.ir.nodes import Array, Definition, Fail, Print, Store, Value
from tunewright.ir.rewriter import Rewriter

_WORD = np.dtype(np.int32)
MAILBOX = Array("mailbox", _WORD, (1,), 0, (Value("constant", (), INT64, (), np.int64(0)),))


def post_messages(phase: Phase) -> Definition:
    return _Poster(phase).run() if phase.messages else phase.definition


class _Poster(Rewriter):
    def __init__(self, phase: Phase) -> None:
        super().__init__(phase.definition)
        self._numbers = phase.messages

    def message(self, message: Fail | Print) -> None:
        number = self.builder.constant(self._numbers[message], _WORD)
        operands = [self.new(operand) for operand in message.operands]
        if isinstance(message, Print):
            return self._print(number, operands)
        build = self.builder
        claim = Store(MAILBOX, (build.constant(mailbox.FAULT_AT),), number, atomic="cas")
        claim.expected = build.constant(0, _WORD)
        with build.loop(kind="if", condition=build.pointwise("equal", build.atomic(claim), 0)):
            self._put_all(build.constant(mailbox.FAILURE_AT), operands)
        build.effect(Fail(message.error, ("",)))

    def _print(self, number: Value, operands: list[Value]) -> None:
        build = self.builder
        words = build.constant(2 + 2 * sum(len(operand.axes) for operand in operands))
        for operand in operands:
            words = build.pointwise("add", words, self._words(operand))
        cursor, room = (build.constant(mailbox.CURSOR_AT),), mailbox.PRINT_WORDS
        # A cursor that went on growing in a full mailbox would wrap around.
        used = build.atomic(Store(MAILBOX, cursor, build.constant(0, _WORD), atomic="add"))
        with build.loop(kind="if", condition=build.pointwise("less_equal", used, room)):
            wanted = build.cast(build.pointwise("minimum", words, room + 1), _WORD)
            found = build.cast(build.atomic(Store(MAILBOX, cursor, wanted, atomic="add")), INT64)
            fits = build.pointwise("less_equal", build.pointwise("add", found, words), room)
            with build.loop(kind="if", condition=fits):
                start = build.pointwise("add", found, mailbox.PRINTS_AT)
                group = build.cast(build.add(Value("group", (), INT64)), _WORD)
                build.store(MAILBOX, [start], number)
                build.store(MAILBOX, [build.pointwise("add", start, 1)], group)
                self._put_all(build.pointwise("add", start, 2), operands)

    def _words(self, value: Value) -> Value:
        words = self.builder.constant(2)
        for axis in value.axes:
            words = self.builder.pointwise("multiply", words, axis.length)
        return words

    def _put_all(self, position: Value, operands: list[Value]) -> None:
        for operand in operands:
            for value in (*(axis.length for axis in operand.axes), operand):
                self._put(position, value)
                position = self.builder.pointwise("add", position, self._words(value))

    def _put(self, start: Value, value: Value) -> None:
        build, element = self.builder, self.builder.constant(0)
        for axis in value.axes:
            earlier = build.pointwise("multiply", element, axis.length)
            element = build.pointwise("add", earlier, build.iota(axis))
        position = build.pointwise("add", start, build.pointwise("multiply", element, 2))
        bits = build.add(Value("bits", (value,), UINT64, value.axes))
        for offset, word in enumerate((bits, build.pointwise("right_shift", bits, 32))):
            build.store(
                MAILBOX, [build.pointwise("add", position, offset)], build.cast(word, _WORD)
            )
