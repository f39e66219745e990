"""Exact linear algebra: modular, p-adic and rational."""

from tunewright.exact.modular import matmul_mod
from tunewright.exact.padic import Padic, PadicArray, check_certificate, matmul
from tunewright.exact.solving import solve

__all__ = [
    "Padic",
    "PadicArray",
    "check_certificate",
    "matmul",
    "matmul_mod",
    "solve",
]
