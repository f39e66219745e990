"""Exact linear algebra: modular, p-adic and rational."""

from tunewright.exact.modular import matmul_mod

__all__ = [
    "matmul_mod",
]
