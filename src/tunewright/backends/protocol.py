"""What every back end offers, and the records that pass between it and the runtime."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol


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
