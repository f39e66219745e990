"""What a Triton launch candidate decides beside tile sizes."""

from __future__ import annotations

from typing import NamedTuple

from tunewright.backends.triton.targets import Target


class Knobs(NamedTuple):
    warps: int = 4
    stages: int = 1
    """Iterations of a product's loop whose operands are on their way at once."""
    depth: int = 32
    """Terms of a matrix product that one iteration takes."""
    unroll: int = 16
    """Elements that a thread takes in one iteration of any other rolled axis."""
    serial: int = 0
    """Each thread takes all the terms of a short reduction in turn, so that threads never meet."""
    band: int = 0
    """Tiles run column by column within bands of this many rows, to share the L2 cache."""
    persistent: int = 0
    """This many groups for each processor go through all the tiles."""
    split: int = 0
    """A long reduction is shared among this many groups."""
    softmax_block: int = 0
    """A product with softmax weights takes so many scores at a time, in one pass."""
    blas: int = 0
    """The vendor's BLAS runs in place of our code."""

    def changed(self) -> tuple[tuple[str, int], ...]:
        defaults = self._field_defaults
        return tuple((name, n) for name, n in self._asdict().items() if n != defaults[name])


class Plan(NamedTuple):
    """All that decides a kernel's code, beside its definition."""

    target: Target
    knobs: Knobs
    tf32: bool = False

    @property
    def uses_tf32(self) -> bool:
        return self.tf32 and self.target.tf32

    @property
    def threads(self) -> int:
        return self.knobs.warps * self.target.warp_size
