"""Exact linear algebra: modular, p-adic and rational."""

from tunewright.exact.modular import matmul_mod
from tunewright.exact.solving import solve

__all__ = [
    "matmul_mod",
    "solve",
]
