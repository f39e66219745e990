"""The uint32 array in which a phase leaves its first failure and its prints.

| word | holds |
| --- | --- |
| `FAULT_AT` | the number of the first failure, set by compare-and-swap from zero |
| `CURSOR_AT` | the words that prints have reserved, by atomic add |
| from `FAILURE_AT` | the failure's operands |
| from `PRINTS_AT` | each print's number and group, and its operands' lengths and elements |

A print's number and group take one word each. Operands, lengths and elements take two, low word
first, and hold their bit pattern in the low bytes. A print is written only if it fits whole within
`PRINT_WORDS`.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray, download, empty
from tunewright.backends.protocol import Memory
from tunewright.ir import messages
from tunewright.ir.nodes import Fail, Print

FAULT_AT, CURSOR_AT, FAILURE_AT = 0, 1, 2
MOST_OPERANDS = 31
PRINTS_AT = FAILURE_AT + 2 * MOST_OPERANDS
PRINT_WORDS = 1 << 20

_WORD = np.dtype(np.uint32)

Message = Sequence[Any]
"""JSON data: the error, or None for a print; the texts; each operand's dtype and rank."""


def describe(message: Fail | Print) -> Message:
    operands = [[value.dtype.name, len(value.axes)] for value in message.operands]
    return [message.error if isinstance(message, Fail) else None, list(message.texts), operands]


def fresh(memory: Memory, table: Sequence[Message]) -> DeviceArray:
    prints = any(error is None for error, _, _ in table)
    mailbox = empty(memory, _WORD, (PRINTS_AT + prints * PRINT_WORDS,))
    memory.write(mailbox.buffer, 0, np.zeros(mailbox.size * _WORD.itemsize, np.uint8))
    return mailbox


def deliver(mailbox: DeviceArray, table: Sequence[Message]) -> None:
    """Waits for the phase, shows its prints group by group, and raises its failure."""
    words = download(mailbox)
    for _, texts, values in sorted(_prints(words[PRINTS_AT:], table), key=lambda each: each[0]):
        messages.show(texts, values)
    if words[CURSOR_AT] > PRINT_WORDS:
        lost = "a kernel printed more than a GPU's buffer holds, and the rest is left out"
        warnings.warn(lost, RuntimeWarning, stacklevel=2)
    if number := words[FAULT_AT]:
        error, texts, operands = table[number - 1]
        values, _ = _operands(words, FAILURE_AT, operands)
        raise messages.failure(error, texts, values)


def _prints(
    words: NDArray[np.uint32], table: Sequence[Message]
) -> Iterator[tuple[int, Sequence[str], list[Any]]]:
    position = 0
    while position < len(words) and (number := words[position]):
        group, (_, texts, operands) = int(words[position + 1]), table[number - 1]
        values, position = _operands(words, position + 2, operands)
        yield group, texts, values


def _operands(
    words: NDArray[np.uint32], position: int, operands: Sequence[Sequence[Any]]
) -> tuple[list[Any], int]:
    """Their values, and the position after them."""

    def take(count: int) -> NDArray[np.uint64]:
        nonlocal position
        position += 2 * count
        return words[position - 2 * count : position].view(np.uint64)

    values = []
    for name, rank in operands:
        dtype, shape = np.dtype(name), take(rank).tolist()
        bits = take(math.prod(shape)).astype(f"u{dtype.itemsize}")
        values.append(bits.view(dtype).reshape(shape)[()])
    return values, position
