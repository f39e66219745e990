"""NumPy's BLAS, as one more candidate for a kernel that is a matrix product and nothing else."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from tunewright.ir.products import Recipe


class BlasKernel:
    native_entry = None

    def __init__(self, recipe: bytes) -> None:
        self._recipe: Recipe = json.loads(recipe)

    def launch(self, arguments: Sequence[Any], threads: int) -> None:
        left, right, result = (
            arguments[parameter].transpose([n for n in order if n is not None])[
                tuple(None if n is None else slice(None) for n in order)
            ]
            for parameter, order in self._recipe
        )
        with np.errstate(all="ignore"):
            np.matmul(left, right, out=result)
