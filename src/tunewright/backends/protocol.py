"""What every back end offers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from tunewright.backends.records import CompiledKernel, CompileRequest, LaunchCandidate
from tunewright.ir.nodes import Definition


class LoadedKernel(Protocol):
    """A compiled kernel that is ready to run."""

    @property
    def native_entry(self) -> int | None:
        """The address of its entry point, if native code may call it without Python."""

    def launch(self, arguments: Sequence[Any], threads: int) -> None:
        """Run it on arrays and NumPy scalars, one for each parameter."""


class NativeLoadedKernel(LoadedKernel, Protocol):
    """What a kernel must also offer if it has a native entry."""

    def failure(self, status: int, record: Sequence[int]) -> BaseException:
        """What `launch` raises when the entry returns this status and leaves this fault record."""


class Backend(Protocol):
    """Back ends for the same device and settings are equal, and hashable."""

    @property
    def name(self) -> str: ...

    @property
    def target(self) -> str:
        """The instruction set."""

    @property
    def threads(self) -> int: ...

    def description(self) -> str:
        """The hardware, in words."""

    def identity(self) -> str:
        """Whatever changes the code, beside the request and Tunewright's own source."""

    def candidates(self, definition: Definition) -> Sequence[LaunchCandidate]:
        """Best estimate first. The first is what runs untuned."""

    def compile(self, request: CompileRequest) -> CompiledKernel: ...

    def load(self, compiled: CompiledKernel) -> LoadedKernel: ...
