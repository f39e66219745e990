"""What a CPU launch candidate decides beside tile sizes. Zero leaves a choice to the rules."""

from __future__ import annotations

from typing import NamedTuple


class Knobs(NamedTuple):
    unroll: int = 0
    """Vectors in each step of a vector loop."""
    rows: int = 0
    """Rows in a product's register tile."""
    reduction_block: int = 0
    """Long reductions run in blocks of this length."""
    softmax_block: int = 0
    """A product with softmax weights runs in one pass, over blocks of this length."""
    chained: int = 0
    """The axis that two chained products keep lies along the lanes."""
    in_place: int = 0
    """A product reads its operands where they lie, without packing them."""
    turned: int = 0
    """A product's few rows lie along the lanes, and its large matrix is read where it lies."""
    vector_outer: int = 0
    """A product walks all rows for one panel of columns, not all panels for a few rows."""
    stream: int = 0
    """Results are written past the caches."""
    prefetch: int = 0
    """Loads fetch what lies this many rows ahead."""
    paired: int = 0
    """A product of narrow integers takes two terms in each multiply-add."""
    blas: int = 0
    """NumPy's BLAS runs in place of our code."""

    def changed(self) -> tuple[tuple[str, int], ...]:
        return tuple((name, value) for name, value in self._asdict().items() if value)
