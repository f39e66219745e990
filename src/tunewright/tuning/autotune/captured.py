"""Guards the arrays that candidates reach other than through a call's arguments.

Trials cannot be given copies of these. They are put back afterwards, and a function that builds on
what its last run left in one is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

import numpy as np

from tunewright.support.errors import TuneError
from tunewright.tuning.autotune.bytecode import Use
from tunewright.tuning.autotune.fingerprint import Place, Survey
from tunewright.tuning.candidate import Candidate
from tunewright.tuning.checking.copies import Call, Copies
from tunewright.tuning.checking.values import Array, same_bytes


class _Reach(Survey):
    """Walks what a fingerprint does, and the state that it leaves out."""

    def __init__(self, functions: Iterable[object]) -> None:
        self.arrays: list[Array] = []
        super().__init__([list(functions)])

    def _note_state(self, place: Place) -> None:
        pass

    def _follow(self, value: object, use: Use) -> object:
        return super()._follow(value, use._replace(change=""))

    def _array(self, array: Array) -> str:
        if array.dtype.hasobject:
            return super()._array(array)
        if not array.__array_interface__["data"][1]:
            self.arrays.append(array)
        return ""


class Captured:
    """On leaving it, the arrays that `functions` reach hold what they held."""

    def __init__(
        self, reference: Callable[..., Any], functions: Iterable[object], call: Call
    ) -> None:
        self._reference, self._call = Candidate("the reference", lambda: reference), call
        self._saved = [(array, array.copy()) for array in _Reach(functions).arrays]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *problem: object) -> None:
        self._restore()

    def audit(self, candidate: Candidate | None) -> None:
        """Comes after the first runs of each. A scratch buffer ends each run the same."""
        if not (written := self._restore()):
            return
        candidate = candidate or self._reference
        self._run(candidate)
        after_one = [array.copy() for array in written]
        self._run(candidate)
        for array, before in zip(written, after_one, strict=True):
            if not same_bytes(array, before):
                raise TuneError(
                    f"{candidate.name} changes a {array.dtype} array of shape {array.shape} that "
                    "is not among its arguments, so each trial would change it again. The array "
                    "has been restored. Pass it as an argument, and trials will get copies of it."
                )
        self._restore()

    def _run(self, candidate: Candidate) -> None:
        args, kwargs = Copies(*self._call).call
        with suppress(Exception, SystemExit), np.errstate(all="ignore"):  # Its trial tells why.
            candidate.prepare()(*args, **kwargs)

    def _restore(self) -> list[Array]:
        changed = [pair for pair in self._saved if not same_bytes(*pair)]
        for pair in changed:
            np.copyto(*pair)
        return [array for array, _ in changed]
