"""What a GPU's back end offers, so that several kernels can be joined into one program."""

from __future__ import annotations

from typing import Protocol, runtime_checkable

from tunewright.backends.protocol import Backend, Memory
from tunewright.backends.records import CompileRequest, Options
from tunewright.ir.nodes import Definition


@runtime_checkable
class GpuBackend(Backend, Protocol):
    @property
    def has_pointers(self) -> bool:
        """Whether a kernel can reach any buffer from another's address. If not, its memory has
        `move`. If so, groups that have started also go on, so that one may wait for another."""

    def memory(self) -> Memory: ...

    def inlinable(self, request: CompileRequest) -> Definition:
        """With its bounds checks and tile sizes. Where a loop is still one over points, each
        tile is a point, and wants one thread rather than a group."""

    def ring_options(self, threads: int) -> Options:
        """For a program of kernels that want at most so many threads in a group."""
