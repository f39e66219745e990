"""A step of a program that NumPy runs, in place of a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tunewright.support.errors import CompileError


class HostStep:
    """A loaded kernel that takes the function's operands, and then an array for each result.

    The function gives a tuple of arrays. If it has a method `fill(operands, results)` that answers
    True, that has written the results in place, which saves a copy.
    """

    native_entry = None

    def __init__(self, function: Callable[..., Sequence[Any]], operand_count: int) -> None:
        self.function = function
        self.operand_count = operand_count

    def launch(self, arguments: Sequence[Any], threads: int) -> None:
        operands = [np.asarray(each) for each in arguments[: self.operand_count]]
        targets = arguments[self.operand_count :]
        fill = getattr(self.function, "fill", None)
        with np.errstate(all="ignore"):  # The function's own `errstate` has long ended.
            if fill and fill(operands, targets):
                return
            results = self.function(*operands)
        for target, result in zip(targets, results, strict=True):
            if (result.dtype, result.shape) != (target.dtype, target.shape):
                raise CompileError(
                    f"{self.function} gave {result.dtype}{list(result.shape)} where "
                    f"{target.dtype}{list(target.shape)} was planned; call it outside tw.jit"
                )
            np.copyto(target, result)


class WrongGuess(CompileError):
    """The program does not apply after all. It has changed no argument yet."""
