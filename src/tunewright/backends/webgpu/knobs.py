"""What a WebGPU launch candidate decides beside tile sizes and the size of a workgroup."""

from __future__ import annotations

from typing import NamedTuple


class Knobs(NamedTuple):
    registers: int = 4
    """The longest side of the block of a matrix product that one invocation accumulates."""
    never_waits: int = 0
    """A promise that no point waits for another, though its loops have atomics."""

    def changed(self) -> tuple[tuple[str, int], ...]:
        defaults = self._field_defaults
        return tuple((name, n) for name, n in self._asdict().items() if n != defaults[name])
