"""What one call would launch, for those who read it and run nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tunewright.runtime.program import KernelCall


class Inspection(NamedTuple):
    name: str
    calls: Sequence[KernelCall]
    """In order. Numbers stand for themselves, and arrays may be views of slots."""
    by_hand: frozenset[int]
    """The positions of the calls whose kernels the user wrote."""
    slots: Mapping[int, tuple[str, Any]] = {}
    """The name of each, and its array or allocation."""
    uncompiled: tuple[str, ...] = ()
    """The reason for each part that runs in NumPy."""
    as_tasks: bool = False
    """The calls are joined into one launch."""
