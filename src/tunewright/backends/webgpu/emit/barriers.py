"""Puts a barrier between two steps if one writes what the other reads or writes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from tunewright.backends.webgpu.emit.code import Code
from tunewright.ir.nodes import Array

_Accesses = set[tuple[Hashable, bool]]
"""Each is a place, which is an array in storage or a name in workgroup memory, and whether it is
written."""


class Barriers:
    def __init__(self, code: Code, team: int) -> None:
        self._code, self._is_needed = code, team > 1
        self._pending: _Accesses = set()
        self._present: _Accesses = set()

    def reads(self, place: Hashable) -> None:
        self._present.add((place, False))

    def writes(self, place: Hashable) -> None:
        self._present.add((place, True))

    @contextmanager
    def step(self) -> Iterator[None]:
        start, self._present = len(self._code.lines), set()
        yield
        if any(
            (place, True) in self._pending or (written and (place, False) in self._pending)
            for place, written in self._present
        ):
            self._code.lines[start:start] = self._settle()
        self._pending |= self._present

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Around code that may be skipped, with its barriers."""
        before = set(self._pending)
        yield
        self._pending |= before

    def flush(self) -> None:
        """Before a loop and at the end of its body, so that each iteration starts clean."""
        self._code.lines.extend(self._settle())

    def uniform_load(self, name: str) -> str:
        """WGSL waits for the workgroup both before and after it."""
        self._pending = {each for each in self._pending if isinstance(each[0], Array)}
        return f"workgroupUniformLoad(&{name})"

    def _settle(self) -> list[str]:
        in_storage = {isinstance(place, Array) for place, _ in self._pending}
        self._pending = set()
        calls = {True: "storageBarrier();", False: "workgroupBarrier();"}
        return [calls[each] for each in sorted(in_storage)] if self._is_needed else []
