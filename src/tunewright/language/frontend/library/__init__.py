"""What kernels can call: NumPy, `math`, built-ins and Tunewright's intrinsics."""

from __future__ import annotations

from typing import Any

from tunewright.language.frontend.library import (
    atomics,
    elementwise,
    making,
    printing,
    products,
    python,
    randomness,
    reductions,
    spaces,
)
from tunewright.language.frontend.library.registry import FUNCTIONS, METHODS, Lowering

__all__ = [
    "atomics",
    "elementwise",
    "find_function",
    "find_method",
    "making",
    "printing",
    "products",
    "python",
    "randomness",
    "reductions",
    "spaces",
]


def find_function(function: Any) -> Lowering | None:
    return FUNCTIONS.get(id(function)) or elementwise.find(function)


def find_method(name: str) -> Lowering:
    return METHODS[name]
