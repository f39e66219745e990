"""The record of what a valuation skip left out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, repr=False)
class SkipCertificate:
    """A block is the terms `a[i, k] * b[k, j]` for one group each of i, k and j."""

    p: int
    precision: int
    row_groups: NDArray[np.int32]
    inner_groups: NDArray[np.int32]
    column_groups: NDArray[np.int32]
    """The group of each i, of each k and of each j."""
    left_bounds: NDArray[np.int32]
    right_bounds: NDArray[np.int32]
    """For two groups, a valuation that all those entries of `a`, or of `b`, reach."""
    skipped: NDArray[np.bool_]
    """For three groups, whether their block was left out."""
    terms_skipped: int

    @property
    def terms(self) -> int:
        return len(self.row_groups) * len(self.inner_groups) * len(self.column_groups)

    @property
    def bounds(self) -> NDArray[np.int32]:
        """For three groups, a valuation that all the terms of their block reach."""
        return self.left_bounds[:, :, None] + self.right_bounds

    def __repr__(self) -> str:
        return (
            f"<certificate: {self.terms_skipped} of {self.terms} terms skipped, "
            f"in {np.count_nonzero(self.skipped)} of {self.skipped.size} blocks>"
        )
