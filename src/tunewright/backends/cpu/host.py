"""Python's side of a kernel's failures and prints. Their texts lie in its code, as JSON."""

from __future__ import annotations

import ctypes
import json
import math
import threading
from collections.abc import Sequence
from functools import cache

import numpy as np

from tunewright.ir import messages

PRINT_SYMBOL = "tunewright_print"
"""`void (ptr description, i64 word)`: without a description it adds a word to the coming print."""

_pending = threading.local()


def describe_fault(record: Sequence[int]) -> Exception:
    """The record is the address of the description, and then the failure's operands."""
    error, texts = json.loads(ctypes.string_at(record[0]))
    return messages.failure(error, texts, record[1:])


def _print(description: bytes | None, word: int) -> None:
    words: list[int] = vars(_pending).setdefault("words", [])
    if description is None:
        words.append(word)
        return
    del _pending.words
    texts, operands = json.loads(description)
    remaining, values = iter(words), []
    for dtype, rank in operands:
        shape = [next(remaining) for _ in range(rank)]
        bits = np.fromiter(remaining, np.int64, math.prod(shape)).reshape(shape)
        values.append(bits.astype(f"u{np.dtype(dtype).itemsize}").view(dtype)[()])
    messages.show(texts, values)


_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64)(_print)
PRINT_ADDRESS = ctypes.cast(_CALLBACK, ctypes.c_void_p).value or 0


@cache
def provide_print() -> None:
    """To the code that LLVM links."""
    from llvmlite import binding

    binding.add_symbol(PRINT_SYMBOL, PRINT_ADDRESS)
